package dataplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// setting is a sysctl that the plan needs. Each holds for the whole namespace,
// so it is never set back: something else may rely on it by then.
type setting struct {
	name, value, purpose string
}

const forwarding6 = "net/ipv6/conf/all/forwarding"

// needs is what a plan's services use.
type needs struct {
	persistence, snat, nat6 bool
	// nat4 holds the IPv4 destinations that are reached by NAT.
	nat4 []netip.Addr
}

func needsOf(plan *render.HostPlan) needs {
	var n needs
	for i := range plan.Services {
		service := &plan.Services[i]
		n.persistence = n.persistence || service.Persistence != render.Persistence{}
		for j := range service.Backends {
			if backend := &service.Backends[j]; backend.Method == topology.MethodNAT {
				n.snat = n.snat || service.SNAT
				if address := backend.Destination().Addr(); address.Is4() {
					n.nat4 = append(n.nat4, address)
				} else {
					n.nat6 = true
				}
			}
		}
	}
	return n
}

func (d *Dataplane) settingsFor(ctx context.Context, plan *render.HostPlan) []setting {
	n := needsOf(plan)
	settings := []setting{{"net/ipv4/vs/expire_nodest_conn", "1", "moves the flows of a deleted backend"}}
	if n.persistence {
		settings = append(settings, setting{"net/ipv4/vs/expire_quiescent_template", "1", "moves persistent clients off a drained backend"})
	}
	if n.snat {
		settings = append(settings, setting{"net/ipv4/vs/conntrack", "1", "lets snat see the packets of IPVS"})
	}
	links, _ := net.Interfaces()
	if len(n.nat4) > 0 {
		settings = append(settings, setting{"net/ipv4/ip_forward", "1", "forwards the replies of NAT backends"})
		settings = append(settings, redirectSettings(links, n.nat4)...)
	}
	if n.nat6 {
		settings = append(settings, d.routerAdvertSettings(ctx, links)...)
		settings = append(settings, setting{forwarding6, "1", "forwards the replies of NAT backends"})
	}
	return settings
}

// A backend on the client's link would be redirected to answer it directly, past
// the NAT. The kernel sends redirects if either the link or "all" says so.
func redirectSettings(links []net.Interface, backends []netip.Addr) []setting {
	const purpose = "keeps the replies of NAT backends on the gateway"
	var settings []setting
	for _, link := range links {
		if link.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, _ := link.Addrs()
		if slices.ContainsFunc(addresses, func(address net.Addr) bool {
			subnet, err := netip.ParsePrefix(address.String())
			return err == nil && !subnet.IsSingleIP() && slices.ContainsFunc(backends, subnet.Contains)
		}) {
			settings = append(settings, setting{"net/ipv4/conf/" + link.Name + "/send_redirects", "0", purpose})
		}
	}
	if len(settings) > 0 {
		settings = append(settings, setting{"net/ipv4/conf/all/send_redirects", "0", purpose})
	}
	return settings
}

// Turning forwarding on drops the default routes that router advertisements gave,
// unless accept_ra is 2.
func (d *Dataplane) routerAdvertSettings(ctx context.Context, links []net.Interface) []setting {
	if value, _ := d.network.Sysctl(ctx, forwarding6); value != "0" {
		return nil
	}
	var settings []setting
	for _, link := range links {
		name := "net/ipv6/conf/" + link.Name + "/accept_ra"
		if value, _ := d.network.Sysctl(ctx, name); value == "1" && link.Flags&net.FlagLoopback == 0 {
			settings = append(settings, setting{name, "2", "keeps the default route while forwarding"})
		}
	}
	return settings
}

func (d *Dataplane) applySysctls(ctx context.Context, plan *render.HostPlan, report *Report) {
	if len(plan.Services) == 0 || d.ipvs == nil {
		return
	}
	for _, s := range d.settingsFor(ctx, plan) {
		value, err := d.network.Sysctl(ctx, s.name)
		if value == s.value || (errors.Is(err, fs.ErrNotExist) && strings.Contains(s.name, "/conf/")) {
			continue
		}
		name := strings.NewReplacer("/", ".", ".", "/").Replace(s.name)
		if d.options.DryRun || d.options.ReportSysctls {
			report.Warnings = append(report.Warnings, fmt.Sprintf("sysctl %s should be %s, which %s", name, s.value, s.purpose))
		} else if _, err := d.network.SetSysctl(ctx, s.name, s.value); err != nil {
			report.Warnings = append(report.Warnings, fmt.Sprintf("cannot set sysctl %s to %s, which %s (%v): set it on the host", name, s.value, s.purpose, err))
		} else {
			report.Settings = append(report.Settings, fmt.Sprintf("%s: %s -> %s, which %s", name, value, s.value, s.purpose))
		}
	}
}
