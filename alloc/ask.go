package alloc

import (
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/internal/text/spell"
	"github.com/vipsmith/vipsmith/topology"
)

// askAboutRenames stops where one name goes and another comes for a new VIP. The
// lock cannot tell a rename from that, and a wrong guess moves a live address.
func (s *solver) askAboutRenames(needs []need) {
	services, known := map[string]bool{}, map[string]bool{}
	for _, service := range s.topology.Services {
		services[service.Name] = true
	}
	// Those of services that are gone are by pool, and those of pools that are gone by service.
	ofServices, ofPools := map[string][]*record{}, map[string][]*record{}
	for _, r := range s.ordered {
		for _, name := range r.services {
			// An earlier run may have released a value that the gateways still serve.
			isLive := r.isCurrent() || (!r.removed && s.liveInBase(r))
			known[name] = known[name] || isLive
			if r.isVIP() && r.isReleased() && !isLive && len(r.users) > 0 && len(r.users[0].Pins) == 0 {
				needs = append(needs, need{r.users[0], r.family})
			}
			switch {
			case !r.isVIP() || !isLive || (len(r.users) > 0 && services[name]):
			case !services[name]:
				ofServices[r.pool] = append(ofServices[r.pool], r)
			case s.pools[r.pool] == nil:
				ofPools[name] = append(ofPools[name], r)
			}
		}
	}
	var poolless []*record
	for _, pool := range slices.Sorted(maps.Keys(ofServices)) {
		if s.pools[pool] == nil {
			poolless = append(poolless, ofServices[pool]...)
		}
	}
	asked := map[string]bool{}
	for _, n := range needs {
		name, pool := n.service.Name, n.service.Pool
		elsewhere := func(r *record) bool { return !pool.Addresses.Contains(r.address) }
		if known[name] {
			s.ask(asked, "pools."+pool.Name, pool.Source.Position, slices.DeleteFunc(slices.Clone(ofPools[name]), elsewhere), func(r *record) string { return "pools." + r.pool })
			continue
		}
		// One answer covers a service in all of its pools.
		if !asked[name] {
			gone := slices.DeleteFunc(slices.Concat(ofServices[pool.Name], poolless), elsewhere)
			s.ask(asked, name, n.service.Source.Position, gone, func(r *record) string {
				return r.services[slices.IndexFunc(r.services, func(name string) bool { return !services[name] })]
			})
		}
	}
}

func (s *solver) ask(asked map[string]bool, name string, at topology.Position, gone []*record, nameOf func(*record) string) {
	if slices.Contains(s.update.New, name) {
		for _, r := range gone {
			r.removed = len(r.users) == 0
		}
		return
	}
	if len(gone) == 0 || asked[name] {
		return
	}
	asked[name] = true
	names := make([]string, len(gone))
	for i, r := range gone {
		names[i] = nameOf(r)
	}
	nearest, isNear := spell.Nearest(name, names)
	if !isNear {
		nearest = names[0]
	}
	r := gone[slices.Index(names, nearest)]
	s.found.Errorf(at, "%s is new, and the lock still has %s: if this is a rename, a new VIP would cut its clients off", name, prose.List(sortedSet(names))).
		Note(r.position(), "%s has %s", nearest, r.address).
		Fix(`to keep its VIPs, run "vipsmith lock --rename %s=%s"; if it is no rename, run "vipsmith lock --new %[2]s"`, nearest, name)
}
