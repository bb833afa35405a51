package serving

import (
	"slices"

	"github.com/vipsmith/vipsmith/render"
)

// Without this flag, sh and mh refuse the clients that hash to a weight of 0.
const fallbackFlag = 1

// avoidIdle keeps a scheduler that hashes from choosing a destination of weight 0.
func avoidIdle(service *render.VirtualService) {
	switch service.Scheduler {
	case "sh", "mh":
		service.Flags |= fallbackFlag
	case "dh":
		service.Scheduler = StandIn(service.Frontend)
	}
}

// StandIn names the scheduler that replaces "dh", which has no fallback. Like that,
// it keeps each destination address on one backend: a VIP has one, and a mark many.
func StandIn(frontend render.Frontend) string {
	if frontend.Mark != 0 {
		return "lblc"
	}
	return "fo"
}

func hasIdle(destinations []render.Destination) bool {
	return slices.ContainsFunc(destinations, func(d render.Destination) bool { return d.Weight == 0 })
}

// endsWorkaround reports whether a write took the last idle destination from a
// service that may hash, so that the next decision may differ.
func endsWorkaround(before, after *render.VirtualService) bool {
	return before != nil && after != nil && (after.Flags&fallbackFlag != 0 || after.Scheduler == StandIn(after.Frontend)) &&
		hasIdle(before.Destinations) && !hasIdle(after.Destinations)
}

// primedForMaglev returns a state to pass through, or nil. The scheduler "mh" fills its
// slots by each destination's last weight above 0. So a gateway that starts while a
// backend is down hashes as its peers do only if it creates it with its weight.
func (m *Machine) primedForMaglev(e *entry, table *render.VirtualService) *render.VirtualService {
	if m.options.DryRun || e.table != nil || table == nil || table.Scheduler != "mh" || !hasIdle(table.Destinations) {
		return nil
	}
	primed := *table
	primed.Destinations = e.service.Destinations(func(b *render.Backend) uint32 { return b.Weight }, true)
	return &primed
}
