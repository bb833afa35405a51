package dataplane

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/firewall"
	"github.com/vipsmith/vipsmith/internal/prose"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// flowPath is what NAT does to the UDP flows of a frontend. It is zero for nothing.
type flowPath struct{ translated, masqueraded bool }

func udpPaths(plan *render.HostPlan, table render.Table) map[render.Frontend]flowPath {
	masqueraded, paths := masqueradedFrontends(plan), map[render.Frontend]flowPath{}
	for _, service := range table {
		carriesUDP := service.Frontend.Protocol == topology.UDP || service.Frontend.Mark != 0
		if carriesUDP && slices.ContainsFunc(service.Destinations, func(d render.Destination) bool { return d.Method == topology.MethodNAT }) {
			paths[service.Frontend] = flowPath{true, masqueraded[service.Frontend]}
		}
	}
	return paths
}

// RecheckFlows makes the next Apply look for stale UDP flows, as after a time in
// which the host lacked a VIP or its rules. It reports whether there can be any.
func (d *Dataplane) RecheckFlows() bool {
	d.recheckFlows = true
	return len(d.paths) > 0
}

// forgetStaleFlows ends the conntrack entries that were made for another path.
// It lists all of them, so it runs only when a path has changed.
func (d *Dataplane) forgetStaleFlows(plan *render.HostPlan, report *Report) {
	paths, previous := udpPaths(plan, d.table), d.paths
	// A restart that changes nothing has left no flow behind.
	due := d.recheckFlows || (!maps.Equal(paths, previous) && (previous != nil || len(report.Changes) > 0))
	d.paths, d.recheckFlows = paths, false
	if !due || len(paths)+len(previous) == 0 || d.options.DryRun {
		return
	}
	forgotten, err := firewall.ForgetFlows(staleness(plan, paths, previous))
	if err != nil {
		report.Warnings = append(report.Warnings, fmt.Sprintf("a steady UDP client may stay on its old path: conntrack: %v", err))
	}
	if forgotten > 0 {
		report.Changes = append(report.Changes, change("forget "+prose.Count(int(forgotten), "stale UDP flow")))
	}
}

func staleness(plan *render.HostPlan, paths, previous map[render.Frontend]flowPath) func(firewall.Flow) bool {
	byAddress, byMark := map[netip.AddrPort]flowPath{}, map[flowPath]bool{}
	for _, known := range []map[render.Frontend]flowPath{previous, paths} {
		for frontend := range known {
			if frontend.Mark == 0 {
				byAddress[frontend.Address] = paths[frontend]
			} else {
				byMark[paths[frontend]] = true
			}
		}
	}
	vips := setOf(plan.VIPs())
	return func(flow firewall.Flow) bool {
		taken := flowPath{flow.Translated, flow.Masqueraded}
		if wanted, known := byAddress[flow.Destination]; known {
			return taken != wanted
		}
		// Conntrack does not know a packet's mark. A flow that is forgotten needlessly just starts anew.
		return len(byMark) > 0 && vips[flow.Destination.Addr()] && (len(byMark) > 1 || !byMark[taken])
	}
}
