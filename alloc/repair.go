package alloc

import (
	"cmp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// role is a kind of value that a service has in a pool.
type role struct {
	placement
	family topology.Family
	isVIP  bool
}

func (e *entry) roleOf(service string) role {
	return role{placement{service, e.pool}, e.family, e.isVIP()}
}

// lostLines returns the base's live entries that the lock should get back: those
// that it lacks, and those that it gives away although their owner needs them,
// as when a conflict was resolved by taking the other side.
func (s *solver) lostLines(records, base []*record) (lost []*record) {
	present, filled := map[slot]bool{}, map[role]bool{}
	for _, r := range records {
		present[r.slot] = true
		for _, service := range r.services {
			filled[r.roleOf(service)] = filled[r.roleOf(service)] || !r.isReleased()
		}
	}
	for _, r := range base {
		needs := func(service *topology.Service) bool { return !filled[r.roleOf(service.Name)] && canUse(service, r) }
		if !r.isReleased() && (!present[r.slot] || s.anyOwner(r, needs)) {
			borrowed := &record{entry: r.entry, borrowed: true}
			borrowed.line = 0
			lost = append(lost, borrowed)
		}
	}
	return lost
}

func canUse(service *topology.Service, r *record) bool {
	switch pins := ofFamilies(service.Pins, r.family); {
	case !ownsVIPs(service) || !slices.Contains(service.Families, r.family):
		return false
	case r.isVIP():
		return service.Pool.Addresses.Contains(r.address) && (len(pins) == 0 || slices.Contains(pins, r.address))
	default:
		return service.UsesVRRP() && (service.VRID == 0 || service.VRID == r.vrid)
	}
}

// addWithoutDuplicates settles who has each value, and notes the losers.
func (s *solver) addWithoutDuplicates(records []*record) {
	rank := func(r *record) fit {
		return fit{score(s.agreesWithBase(r)), score(s.isPinnedByOwner(r)), score(s.anyOwner(r, ownsVIPs)), score(!r.borrowed), r.liveness(), r.released.Unix()}
	}
	slices.SortFunc(records, func(a, b *record) int {
		if order := a.compare(b.slot); order != 0 {
			return order
		}
		return cmp.Or(rank(b).compare(rank(a)), strings.Compare(a.text(), b.text()))
	})
	var winners []*record
	for _, r := range records {
		if len(winners) == 0 || winners[len(winners)-1].slot != r.slot {
			winners = append(winners, r)
		} else if winner := winners[len(winners)-1]; winner.sharesOwnerWith(&r.entry) && winner.pool == r.pool {
			winner.services = sortedSet(slices.Concat(winner.services, r.services))
			winner.formerly = sortedSet(slices.Concat(winner.formerly, r.formerly))
		} else if !r.borrowed {
			s.dropped = append(s.dropped, r)
		}
	}
	for _, r := range winners {
		s.add(r)
	}
}

func (s *solver) anyOwner(r *record, test func(*topology.Service) bool) bool {
	return slices.ContainsFunc(r.services, func(name string) bool {
		held := s.result.holdings[placement{name, r.pool}]
		return held != nil && test(held.service)
	})
}

func (s *solver) isPinnedByOwner(r *record) bool {
	return s.anyOwner(r, func(service *topology.Service) bool {
		return slices.Contains(service.Pins, r.address) || (!r.isVIP() && service.VRID == r.vrid)
	})
}
