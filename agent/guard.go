package agent

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/render"
)

// The removal of this many is never held, whatever share of the host it is.
const fewRemovals = 3

// inventory is what the removal guard counts. A floating address counts as a
// service, with no destination in its key.
type inventory struct {
	services, destinations map[item]bool
}

type item struct {
	frontend    render.Frontend
	destination netip.AddrPort
	floating    netip.Addr
}

func newInventory() inventory {
	return inventory{services: map[item]bool{}, destinations: map[item]bool{}}
}

func vipsOf(plan *render.HostPlan) []render.Address {
	vips := slices.Clone(plan.Addresses)
	for _, router := range plan.Routers {
		vips = append(vips, router.VIPs...)
	}
	return vips
}

// inventoryOf lists a plan. With allVIPs, a VIP is listed even if it has ports,
// so that giving ports to a floating address is no removal.
func inventoryOf(plan *render.HostPlan, allVIPs bool) inventory {
	all := newInventory()
	balanced := map[netip.Addr]bool{}
	for i := range plan.Services {
		service := &plan.Services[i]
		all.services[item{frontend: service.Frontend}], balanced[service.Frontend.Address.Addr()] = true, true
		for j := range service.Backends {
			all.destinations[item{frontend: service.Frontend, destination: service.Backends[j].Destination()}] = true
		}
	}
	for _, vip := range vipsOf(plan) {
		if allVIPs || !balanced[vip.IP] {
			all.services[item{floating: vip.IP}] = true
		}
	}
	return all
}

// present is the last good plan or, if that is lost, what we own in the kernel.
func (a *agent) present() inventory {
	if a.plan != nil {
		return inventoryOf(a.plan, false)
	}
	all := newInventory()
	for _, service := range a.dataplane.Table() {
		if a.dataplane.Owns(service.Frontend) {
			all.services[item{frontend: service.Frontend}] = true
			for _, destination := range service.Destinations {
				all.destinations[item{frontend: service.Frontend, destination: destination.Address}] = true
			}
		}
	}
	return all
}

// excessiveRemoval describes a change that removes more than a percentage.
func excessiveRemoval(before, after inventory, percent int) string {
	for _, kind := range []struct {
		name          string
		before, after map[item]bool
	}{{"services", before.services, after.services}, {"destinations", before.destinations, after.destinations}} {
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

// guardedRemoval describes the removal for which a candidate must be held, if any.
func (a *agent) guardedRemoval(c *candidate) string {
	current := a.applied.Current()
	if current != nil && current.Plan == c.Revision.Plan {
		return ""
	}
	held := a.orders.Removal
	if held == nil || held.Plan != c.Revision.Plan || !a.progress.guarded.Same(&c.Revision) {
		summary := excessiveRemoval(a.present(), inventoryOf(c.Value.HostPlan, true), *a.config.MaxRemoval)
		if summary == "" || a.trailerAllows(c, current) {
			return ""
		}
		held = &state.Removal{Plan: c.Revision.Plan, Summary: summary, Approved: held != nil && held.Plan == c.Revision.Plan && held.Approved}
		a.orders.Removal, a.progress.guarded = held, &c.Revision
	}
	if held.Approved {
		return ""
	}
	return held.Summary
}

func (a *agent) trailerAllows(c *candidate, applied *state.Revision) bool {
	if applied == nil || len(applied.Commits) != len(c.Snapshots) {
		return false
	}
	for i, snapshot := range c.Snapshots {
		allowed, err := snapshot.AllowsRemoval(applied.Commits[i])
		if err != nil {
			a.log.Warn("cannot look for an Allow-Removal trailer", "source", snapshot.Name, "error", err)
		}
		if allowed {
			return true
		}
	}
	return false
}
