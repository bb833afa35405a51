package alloc

import (
	"cmp"
	"slices"

	"github.com/vipsmith/vipsmith/topology"
)

// Contested reports each value that the lock gives to two owners, as a merge does,
// unless another lock, which may be nil, says whose it is.
func (l *Lock) Contested(base *Lock) (found topology.Diagnostics) {
	settled, first := map[slot]bool{}, map[slot]*entry{}
	for _, e := range base.live() {
		settled[e.slot] = true
	}
	for _, e := range l.live() {
		other := first[e.slot]
		if other == nil {
			first[e.slot] = e
		} else if !settled[e.slot] && !other.sharesOwnerWith(e) {
			found.Errorf(e.position(), "%s is claimed by %s and by %s, and only one can keep it", e.slot, other.owners(), e.owners()).
				Note(other.position(), "it is also here").
				Fix(`name the branch that the gateways run: "vipsmith lock --base BRANCH"`)
		}
	}
	return found
}

// Over returns the lock, with the lines of another for the values and the owners
// that it has no line for. Either may be nil.
func (l *Lock) Over(other *Lock) *Lock {
	if l == nil || other == nil {
		return cmp.Or(l, other)
	}
	slots, roles := map[slot]bool{}, map[role]bool{}
	for _, e := range l.live() {
		slots[e.slot] = true
		for _, service := range e.services {
			roles[e.roleOf(service)] = true
		}
	}
	rest := slices.DeleteFunc(slices.Clone(other.entries), func(e *entry) bool {
		return slots[e.slot] || (!e.isReleased() && !slices.ContainsFunc(e.services, func(service string) bool { return !roles[e.roleOf(service)] }))
	})
	return &Lock{entries: slices.Concat(l.entries, rest)}
}

func (l *Lock) live() []*entry {
	if l == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(l.entries), (*entry).isReleased)
}
