package doctor

import (
	"fmt"
	"net/netip"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/topology"
)

// checkBackends asks the routing table, and sends no packet.
func (e *exam) checkBackends() {
	type reach struct{ exists, direct bool }
	reaches := map[netip.Addr]reach{}
	var unroutable, distant []string
	for _, service := range e.plan.Services {
		for _, backend := range service.Backends {
			ip := backend.Destination().Addr()
			r, known := reaches[ip]
			if !known {
				route, exists := e.network.routeTo(ip)
				r = reach{exists, route.Gw == nil && route.Via == nil}
				reaches[ip] = r
			}
			if !r.exists {
				unroutable = append(unroutable, fmt.Sprintf("%s/%s at %s", service.Name, backend.Name, ip))
			} else if backend.Method == topology.MethodDirect && !r.direct {
				distant = append(distant, fmt.Sprintf("%s/%s at %s", service.Name, backend.Name, ip))
			}
		}
	}
	if unroutable := slicesx.Distinct(unroutable); len(unroutable) > 0 {
		e.fail("this host has no route to %s", prose.Count(len(unroutable), "backend")).list(unroutable).fix("add a route, or correct the address")
	}
	if distant := slicesx.Distinct(distant); len(distant) > 0 {
		e.fail(`the method "dr" cannot cross the router on the way to %s`, prose.Count(len(distant), "backend")).list(distant).
			fix(`give this host an interface on the backend's link, or use the method "tunnel" or "nat"`)
	}
	if len(reaches) == 0 {
		e.otherwiseOK("the plan has none")
	}
	e.otherwiseOK("this host has a route to each")
}
