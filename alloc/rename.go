package alloc

import (
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// Rename carries the values of a service, or of a pool, over to its new name.
type Rename struct {
	Pool     bool
	Old, New string
}

func (r Rename) String() string {
	if r.Pool {
		return "pools." + r.Old + "=" + r.New
	}
	return r.Old + "=" + r.New
}

func (r Rename) applies(e *record, name string) bool {
	return (r.Pool && e.pool == name) || (!r.Pool && e.lists(name))
}

// rename changes the records of the lock and of the base, and returns the lock's.
func (s *solver) rename(rename Rename, records, base []*record) []*record {
	if !s.checkRename(rename, slices.Concat(records, base)) {
		return records
	}
	left := s.sharesLeft(rename, records, base)
	s.carryAll(rename, base, nil)
	displaced := s.carryAll(rename, records, left)
	if s.update.Base == nil {
		return records
	}
	// What was never committed need not be held.
	committed := map[slot]bool{}
	for _, r := range base {
		committed[r.slot] = true
	}
	return slices.DeleteFunc(records, func(r *record) bool {
		if !displaced[r] || committed[r.slot] {
			return false
		}
		s.dropped = append(s.dropped, r)
		return true
	})
}

// sharesLeft returns the VIPs that the old name shared in the base, and from
// whose lines a run without the rename struck it.
func (s *solver) sharesLeft(rename Rename, records, base []*record) (left []*record) {
	shared := map[slot]*record{}
	for _, r := range base {
		held := s.result.holdings[placement{rename.New, r.pool}]
		if !rename.Pool && r.isVIP() && !r.isReleased() && r.lists(rename.Old) && held != nil && canUse(held.service, r) {
			shared[r.slot] = r
		}
	}
	for _, r := range records {
		if then := shared[r.slot]; then != nil && then.sharesOwnerWith(&r.entry) && !r.lists(rename.Old) && !r.lists(rename.New) {
			left = append(left, r)
		}
	}
	return left
}

// carryAll renames the records of one lock. If a run without the rename came
// first, it released the old values and allocated new ones. Those give way, and
// are returned.
func (s *solver) carryAll(rename Rename, records, left []*record) (displaced map[*record]bool) {
	var moved, others []*record
	for _, r := range records {
		if rename.applies(r, rename.Old) {
			moved = append(moved, r)
		} else if rename.applies(r, rename.New) {
			others = append(others, r)
		}
	}
	carried, lastUse := map[role]bool{}, lastUseOf(moved)
	for _, r := range moved {
		// Within a segment, live values follow a pool by themselves.
		followed := rename.Pool && r.isReleased() && r.segment == s.pools[rename.New].Segment
		s.carry(rename, r)
		if r.released.Equal(lastUse) && !followed {
			r.released = time.Time{}
			for _, service := range r.services {
				carried[r.roleOf(service)] = true
			}
		}
	}
	for _, r := range left {
		s.carry(rename, r)
		carried[r.roleOf(rename.New)] = true
	}
	displaced = map[*record]bool{}
	for _, r := range others {
		if !r.isReleased() && !slices.ContainsFunc(r.services, func(service string) bool { return !carried[r.roleOf(service)] }) {
			r.released, displaced[r] = s.update.Now, true
		}
	}
	return displaced
}

// lastUseOf returns the latest release, or zero if a value is still in use.
func lastUseOf(records []*record) time.Time {
	var last time.Time
	for _, r := range records {
		if !r.isReleased() {
			return time.Time{}
		}
		if r.released.After(last) {
			last = r.released
		}
	}
	return last
}

func (s *solver) carry(rename Rename, r *record) {
	if rename.Pool {
		r.pool = rename.New
		s.rehome(r)
		return
	}
	others := slices.DeleteFunc(slices.Clone(r.services), func(name string) bool { return name == rename.Old })
	r.services = sortedSet(append(others, rename.New))
	r.formerly = sortedSet(append(slices.Clone(r.formerly), rename.Old))
}

func (s *solver) checkRename(rename Rename, records []*record) bool {
	noun := "service"
	if rename.Pool {
		noun = "pool"
	}
	old, current := s.definitionOf(rename, rename.Old), s.definitionOf(rename, rename.New)
	switch start := topology.StartOf(FileName); {
	case old != nil:
		s.found.Errorf(old.Position, "--rename %s: %s %q still exists", rename, noun, rename.Old).Fix("rename it in the documents first")
	case current == nil:
		s.found.Errorf(start, "--rename %s: there is no %s %q that could have values", rename, noun, rename.New).Fix("check the new name")
	case !slices.ContainsFunc(records, func(r *record) bool { return rename.applies(r, rename.Old) || slices.Contains(r.formerly, rename.Old) }):
		s.found.Errorf(start, "--rename %s: the lock has no values of %s %q", rename, noun, rename.Old).
			Fix("check the old name; for a pool, write pools.OLD=NEW")
	default:
		return true
	}
	return false
}

func (s *solver) definitionOf(rename Rename, name string) *topology.Node {
	if rename.Pool {
		if pool := s.pools[name]; pool != nil {
			return pool.Source
		}
		return nil
	}
	for _, service := range s.topology.Services {
		if service.Name == name && ownsVIPs(service) {
			return service.Source
		}
	}
	return nil
}
