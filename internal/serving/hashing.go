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

// MayEndWorkaround reports whether a change of the table took the last idle
// destination from a service that may hash, so that the next table may differ.
func MayEndWorkaround(before, after render.Table) bool {
	idle := map[render.Frontend]bool{}
	for _, service := range before {
		if (service.Flags&fallbackFlag != 0 || service.Scheduler == StandIn(service.Frontend)) && hasIdle(service.Destinations) {
			idle[service.Frontend] = true
		}
	}
	return len(idle) > 0 && slices.ContainsFunc(after, func(s render.VirtualService) bool { return idle[s.Frontend] && !hasIdle(s.Destinations) })
}
