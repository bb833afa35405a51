// Package guard counts what a plan removes from a host. The agent holds a commit
// by this count, and "vipsmith plan" foretells that by the same one.
package guard

import (
	"fmt"
	"net/netip"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// The removal of this many is never held, whatever share of the host it is.
const fewRemovals = 3

type tally struct {
	name           string
	removed, total int
}

// ExcessiveRemoval describes the step from one plan to the next if that removes more
// than a percentage, and is otherwise empty. A floating address counts as a service.
func ExcessiveRemoval(before, after *render.HostPlan, percent int) string {
	services, destinations, vips := tally{name: "services", total: len(before.Services)}, tally{name: "destinations"}, tally{name: "VIPs"}
	for then, now := range model.Changes(before.Services, after.Services) {
		if now == nil {
			services.removed++
			now = &render.Service{}
		}
		if then != nil {
			destinations.removed += countMissing(then.Backends, now.Backends)
		}
	}
	if max(services.removed, destinations.removed) <= fewRemovals && model.SameHeader(before, after) {
		return ""
	}
	balanced, kept := map[netip.Addr]bool{}, model.IPs(after.Announced())
	for _, service := range before.Services {
		balanced[service.Frontend.Address.Addr()] = true
		destinations.total += countMissing(service.Backends, nil)
	}
	for vip := range model.IPs(before.Announced()) {
		vips.count(kept[vip])
		if !balanced[vip] {
			services.count(kept[vip])
		}
	}
	for _, t := range []tally{services, destinations, vips} {
		if t.removed > fewRemovals && t.removed*100 > percent*t.total {
			return fmt.Sprintf("it would remove %d of this host's %d %s, which is more than %d%%", t.removed, t.total, t.name, percent)
		}
	}
	return ""
}

func (t *tally) count(stays bool) {
	t.total++
	if !stays {
		t.removed++
	}
}

// countMissing counts the distinct destinations of some backends that others lack. Both are sorted.
func countMissing(backends, kept []render.Backend) (missing int) {
	for i := range backends {
		address := backends[i].Destination()
		for len(kept) > 0 && kept[0].Destination().Compare(address) < 0 {
			kept = kept[1:]
		}
		if (i == 0 || backends[i-1].Destination() != address) && (len(kept) == 0 || kept[0].Destination() != address) {
			missing++
		}
	}
	return missing
}
