// Package reconcile turns a desired and an observed state into the ordered
// operations that lead from one to the other. It does no I/O.
package reconcile

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Diff returns the operations that make the observed table hold the desired
// one. Neither table may repeat a frontend, or an address within a service;
// neither need be sorted.
//
// A desired service that exists is adopted, whoever made it. Any other is
// deleted only if owns says so. A changed service or destination is one edit in
// place. Across the whole table, whatever adds or raises capacity comes first,
// then what lowers it, then the deletions.
func Diff(desired, observed render.Table, owns func(render.Frontend) bool) []Operation {
	var plan phases
	existing := make(map[render.Frontend]*render.VirtualService, len(observed))
	for i := range observed {
		existing[observed[i].Frontend] = &observed[i]
	}
	// Operations are large, so a first load should not grow into its room.
	plan.raise = make([]Operation, 0, max(0, rulesOf(desired)-rulesOf(observed)))
	for _, want := range desired {
		have, exists := existing[want.Frontend]
		delete(existing, want.Frontend)
		switch {
		case !exists:
			have = &render.VirtualService{}
			plan.raise = append(plan.raise, Operation{Kind: AddService, Frontend: want.Frontend, Scheduling: want.Scheduling})
		case have.Scheduling != want.Scheduling:
			plan.raise = append(plan.raise, Operation{
				Kind: EditService, Frontend: want.Frontend, Scheduling: want.Scheduling, oldScheduling: have.Scheduling,
			})
		}
		plan.diffDestinations(want.Frontend, want.Destinations, have.Destinations)
	}
	for _, have := range observed {
		if _, unwanted := existing[have.Frontend]; unwanted && owns(have.Frontend) {
			plan.remove = append(plan.remove, Operation{Kind: DeleteService, Frontend: have.Frontend})
		}
	}
	if len(plan.raise) == 0 {
		return slices.Concat(plan.lower, plan.remove)
	}
	return append(append(plan.raise, plan.lower...), plan.remove...)
}

func rulesOf(table render.Table) (rules int) {
	for i := range table {
		rules += 1 + len(table[i].Destinations)
	}
	return rules
}

type phases struct {
	raise, lower, remove []Operation
}

func (p *phases) diffDestinations(frontend render.Frontend, desired, observed []render.Destination) {
	if slices.Equal(desired, observed) {
		return
	}
	existing := make(map[netip.AddrPort]render.Destination, len(observed))
	for _, have := range observed {
		existing[have.Address] = asStored(have)
	}
	for _, want := range desired {
		want = asStored(want)
		have, exists := existing[want.Address]
		delete(existing, want.Address)
		change := Operation{Kind: EditDestination, Frontend: frontend, Destination: want, oldDestination: have}
		switch {
		case !exists:
			change.Kind = AddDestination
			p.raise = append(p.raise, change)
		case lowers(have, want):
			p.lower = append(p.lower, change)
		case have != want:
			p.raise = append(p.raise, change)
		}
	}
	for _, have := range observed {
		if _, unwanted := existing[have.Address]; unwanted {
			p.remove = append(p.remove, Operation{Kind: DeleteDestination, Frontend: frontend, Destination: have})
		}
	}
}

// asStored gives a destination the tunnel options that it has when read back
// from the kernel, so that options left over from another method, or left to
// their defaults, cause no endless edits.
func asStored(destination render.Destination) render.Destination {
	if destination.Method != topology.MethodTunnel {
		destination.Tunnel = topology.Tunnel{}
		return destination
	}
	destination.Tunnel.Type = cmp.Or(destination.Tunnel.Type, "ipip")
	destination.Tunnel.Checksum = cmp.Or(destination.Tunnel.Checksum, "nocsum")
	return destination
}

// lowers reports whether an edit takes capacity away. The weight decides, and
// at equal weights the connection limit, where zero means none.
func lowers(before, after render.Destination) bool {
	if before.Weight != after.Weight {
		return after.Weight < before.Weight
	}
	return after.MaxConnections != 0 && (before.MaxConnections == 0 || after.MaxConnections < before.MaxConnections)
}
