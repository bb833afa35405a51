package alloc

import (
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/topology"
)

// freedRemark starts the comment that tells a value which was freed on purpose from a
// line that a revert took away. It is a comment, since agents have no use for it.
const freedRemark = "freed:"

// History is the last that earlier versions of a lock said of each value. The zero value is empty.
type History struct {
	// lock has the entries, the newest first.
	lock  Lock
	known map[slot]bool
}

// Add takes a version that is older than those before it. It may be nil.
func (h *History) Add(older *Lock) {
	if older == nil {
		return
	}
	if h.known == nil {
		h.known = map[slot]bool{}
	}
	for _, e := range older.entries {
		if !h.known[e.slot] {
			h.known[e.slot], h.lock.entries = true, append(h.lock.entries, e)
		}
	}
	for _, place := range older.freed {
		h.known[place] = true
	}
}

// holdReverted adds a hold for each value that was lately in use, and has lost its line without a release.
func (s *solver) holdReverted(freed []slot) {
	seen := map[slot]bool{}
	for _, place := range freed {
		s.freedEarlier[place] = true
	}
	for _, r := range s.recordsOf(&s.update.History.lock) {
		isLive := !seen[r.slot] && !r.isReleased() && s.pools[r.pool] != nil
		seen[r.slot] = true
		if !isLive {
			continue
		}
		s.recent[r.slot] = true
		if s.records[r.slot] == nil && !s.freedEarlier[r.slot] {
			r.released, r.line = s.update.Now, 0
			s.add(&record{entry: r.entry, borrowed: true})
		}
	}
}

// isForeign reports whether an unused value is only the base's business, as when that branch is ahead.
func (s *solver) isForeign(r *record) bool {
	return r.borrowed && (!s.recent[r.slot] || s.freedEarlier[r.slot])
}

// freedRemarks lists the freed values that the history would otherwise bring back.
func (s *solver) freedRemarks() []slot {
	remarks := maps.Clone(s.freedEarlier)
	for _, r := range s.freed {
		remarks[r.slot] = s.wasLatelyLive(r.slot)
	}
	maps.DeleteFunc(remarks, func(place slot, isNeeded bool) bool {
		return !isNeeded || s.records[place] != nil || (s.update.Collect && !s.wasLatelyLive(place))
	})
	return slices.Collect(maps.Keys(remarks))
}

func (s *solver) wasLatelyLive(place slot) bool {
	return s.recent[place] || (s.base[place] != nil && !s.base[place].isReleased())
}

// CheckHolds warns of the values that were in use before, and that the later lock neither holds nor has freed.
func CheckHolds(before, after *Assignment) (found topology.Diagnostics) {
	t := transition{segments: after.segments}
	inUse, lost := t.ownerships(after), map[string][]string{}
	for _, key := range before.placements() {
		segment, hasPool := after.segments[key.pool]
		for _, vip := range before.holdings[key].vips {
			if place := (slot{segment, vipValue(vip)}); hasPool && inUse[place] == nil && !after.unused[place] {
				lost[key.service] = append(lost[key.service], vip.String())
			}
		}
	}
	for _, service := range slices.Sorted(maps.Keys(lost)) {
		found.Warnf(topology.StartOf(FileName), "service %q had %s, which the lock does not hold, as after a revert: a new service could get it at once", service, prose.List(sortedSet(lost[service]))).
			Fix(`run "vipsmith lock" to restore the hold, and commit the result`)
	}
	return found
}
