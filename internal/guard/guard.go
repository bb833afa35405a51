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
	services, destinations map[item]bool
}

type item struct {
	frontend    render.Frontend
	destination netip.AddrPort
	floating    netip.Addr
}

func newInventory() Inventory {
	return Inventory{services: map[item]bool{}, destinations: map[item]bool{}}
}

// OfPlan lists what a host has while it runs a plan.
func OfPlan(plan *render.HostPlan) Inventory {
	return list(plan, false)
}

// OfTable lists the owned services of a kernel's table.
func OfTable(table render.Table, owns func(render.Frontend) bool) Inventory {
	all := newInventory()
	for _, service := range table {
		if owns(service.Frontend) {
			all.services[item{frontend: service.Frontend}] = true
			for _, destination := range service.Destinations {
				all.destinations[item{frontend: service.Frontend, destination: destination.Address}] = true
			}
		}
	}
	return all
}

// With allVIPs, a VIP is listed even if it has ports, so that giving ports to a
// floating address is no removal.
func list(plan *render.HostPlan, allVIPs bool) Inventory {
	all := newInventory()
	balanced := map[netip.Addr]bool{}
	for i := range plan.Services {
		service := &plan.Services[i]
		all.services[item{frontend: service.Frontend}], balanced[service.Frontend.Address.Addr()] = true, true
		for j := range service.Backends {
			all.destinations[item{frontend: service.Frontend, destination: service.Backends[j].Destination()}] = true
		}
	}
	vips := slices.Clone(plan.Addresses)
	for _, router := range plan.Routers {
		vips = append(vips, router.VIPs...)
	}
	for _, vip := range vips {
		if allVIPs || !balanced[vip.IP] {
			all.services[item{floating: vip.IP}] = true
		}
	}
	return all
}

// ExcessiveRemoval describes the step to the next plan if that removes more than
// a percentage, and is otherwise empty.
func (present Inventory) ExcessiveRemoval(next *render.HostPlan, percent int) string {
	after := list(next, true)
	for _, kind := range []struct {
		name          string
		before, after map[item]bool
	}{{"services", present.services, after.services}, {"destinations", present.destinations, after.destinations}} {
		removed := 0
		for key := range kind.before {
			if !kind.after[key] {
				removed++
			}
		}
		if removed > fewRemovals && removed*100 > percent*len(kind.before) {
			return fmt.Sprintf("it would remove %d of this host's %d %s, which is more than %d%%", removed, len(kind.before), kind.name, percent)
		}
	}
	return ""
}
