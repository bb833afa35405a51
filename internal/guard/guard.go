// Package guard counts what a plan removes from a host. The agent holds a commit
// by this count, and "vipsmith plan" foretells that by the same one.
package guard

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/render"
)

// The removal of this many is never held, whatever share of the host it is.
const fewRemovals = 3

// Inventory is what a host has. A floating address counts as a service.
type Inventory struct {
	// services holds each one's distinct destinations, sorted.
	services map[render.Frontend][]netip.AddrPort
	// vips are those that the host puts on an interface.
	vips map[netip.Addr]bool
}

// OfPlan lists what a host has while it runs a plan.
func OfPlan(plan *render.HostPlan) Inventory {
	vips := slices.Clone(plan.Addresses)
	for _, router := range plan.Routers {
		vips = append(vips, router.VIPs...)
	}
	all := newInventory(vips, len(plan.Services))
	for i := range plan.Services {
		all.services[plan.Services[i].Frontend] = distinct(plan.Services[i].Backends, (*render.Backend).Destination)
	}
	return all
}

// OfTable lists the owned services of a kernel's table, and some VIPs.
func OfTable(table render.Table, owns func(render.Frontend) bool, vips []render.Address) Inventory {
	all := newInventory(vips, len(table))
	for _, service := range table {
		if owns(service.Frontend) {
			all.services[service.Frontend] = distinct(service.Destinations, func(d *render.Destination) netip.AddrPort { return d.Address })
		}
	}
	return all
}

func newInventory(vips []render.Address, services int) Inventory {
	all := Inventory{services: make(map[render.Frontend][]netip.AddrPort, services), vips: map[netip.Addr]bool{}}
	for _, vip := range vips {
		all.vips[vip.IP] = true
	}
	return all
}

func distinct[T any](items []T, addressOf func(*T) netip.AddrPort) []netip.AddrPort {
	addresses := make([]netip.AddrPort, len(items))
	for i := range items {
		addresses[i] = addressOf(&items[i])
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

type tally struct {
	name           string
	removed, total int
}

func (t *tally) count(stays bool) {
	if t.total++; !stays {
		t.removed++
	}
}

// ExcessiveRemoval describes the step to the next plan if that removes more than
// a percentage, and is otherwise empty.
func (present Inventory) ExcessiveRemoval(next *render.HostPlan, percent int) string {
	after, balanced := OfPlan(next), map[netip.Addr]bool{}
	services, destinations, vips := tally{name: "services"}, tally{name: "destinations"}, tally{name: "VIPs"}
	for frontend, addresses := range present.services {
		kept, stays := after.services[frontend]
		services.count(stays)
		balanced[frontend.Address.Addr()] = true
		for _, address := range addresses {
			for len(kept) > 0 && kept[0] != address && kept[0].Compare(address) < 0 {
				kept = kept[1:]
			}
			destinations.count(len(kept) > 0 && kept[0] == address)
		}
	}
	for vip := range present.vips {
		if vips.count(after.vips[vip]); !balanced[vip] {
			services.count(after.vips[vip])
		}
	}
	for _, t := range []tally{services, destinations, vips} {
		if t.removed > fewRemovals && t.removed*100 > percent*t.total {
			return fmt.Sprintf("it would remove %d of this host's %d %s, which is more than %d%%", t.removed, t.total, t.name, percent)
		}
	}
	return ""
}
