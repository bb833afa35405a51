package alloc

import (
	"cmp"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// Options steer Update.
type Options struct {
	// Now dates the values that are released.
	Now time.Time
	// Base is the lock whose values are in use, if it is known. Its owners win a
	// conflict, and get back the lines that they lost.
	Base    *Lock
	Renames []Rename
	// Collect frees the values that were released at least OlderThan ago.
	Collect   bool
	OlderThan time.Duration
}

func (o *Options) frees(r *record) bool {
	return o != nil && o.Collect && o.Now.Sub(cmp.Or(r.released, o.Now)) >= o.OlderThan
}

// Outcome is the result of Update.
type Outcome struct {
	Lock       *Lock
	Assignment *Assignment
	Changes    []Change
	Use        []Use
}

// Change is one line of the lock that Update wrote or deleted.
type Change struct {
	// Verb is "allocated", "recorded", "restored", "updated", "released", "freed"
	// or "dropped".
	Verb string
	Line string
}

// Update returns the lock that a topology needs. No value that is in use moves.
// With errors there is no outcome.
func Update(t *topology.Topology, lock *Lock, options Options) (*Outcome, topology.Diagnostics) {
	s := newSolver(t)
	options.Now = options.Now.Truncate(time.Second)
	s.update = &options
	for _, damage := range lock.damage {
		s.found.Warnf(damage.Position, "repaired: %s", damage.Message)
	}
	records, borrowed := s.recordsOf(lock), s.recordsOf(cmp.Or(options.Base, &Lock{}))
	if options.Collect {
		for _, r := range records {
			r.formerly = nil
		}
	}
	for _, rename := range options.Renames {
		s.rename(rename, records, borrowed)
	}
	s.base = map[slot]*record{}
	for _, r := range borrowed {
		s.base[r.slot] = r
	}
	dropped := s.addWithoutDuplicates(records)
	for _, r := range borrowed {
		if s.records[r.slot] == nil && !r.isReleased() {
			s.add(&record{entry: r.entry, borrowed: true}).line = 0
		}
	}
	s.solve()
	if s.found.HasErrors() {
		return nil, s.found.Errors()
	}
	return s.outcome(dropped), s.found
}

// addWithoutDuplicates settles who has each value, and returns the losers.
func (s *solver) addWithoutDuplicates(records []*record) (dropped []*record) {
	rank := func(r *record) fit {
		return fit{score(s.agreesWithBase(r)), score(s.isPinnedByOwner(r)), score(s.hasOwner(r)), r.standing()}
	}
	records = slices.Clone(records)
	slices.SortStableFunc(records, func(a, b *record) int {
		if order := a.compare(b.slot); order != 0 {
			return order
		}
		return cmp.Or(rank(b).compare(rank(a)), slices.Compare(a.services, b.services))
	})
	var winners []*record
	for _, r := range records {
		if len(winners) == 0 || winners[len(winners)-1].slot != r.slot {
			winners = append(winners, r)
		} else if winner := winners[len(winners)-1]; winner.sharesOwnerWith(&r.entry) && winner.pool == r.pool {
			winner.services = sortedSet(slices.Concat(winner.services, r.services))
			winner.formerly = sortedSet(slices.Concat(winner.formerly, r.formerly))
		} else {
			dropped = append(dropped, r)
		}
	}
	for _, r := range winners {
		s.add(r)
	}
	return dropped
}

func (s *solver) anyOwner(r *record, test func(*topology.Service) bool) bool {
	return slices.ContainsFunc(r.services, func(name string) bool {
		held := s.result.holdings[placement{name, r.pool}]
		return held != nil && test(held.service)
	})
}

func (s *solver) hasOwner(r *record) bool {
	return s.anyOwner(r, ownsVIPs)
}

func (s *solver) isPinnedByOwner(r *record) bool {
	return s.anyOwner(r, func(service *topology.Service) bool {
		return slices.Contains(service.Pins, r.address) || (!r.isVIP() && service.VRID == r.vrid)
	})
}

func (s *solver) outcome(dropped []*record) *Outcome {
	outcome := &Outcome{Lock: &Lock{}, Assignment: s.result}
	for _, r := range dropped {
		outcome.Changes = append(outcome.Changes, Change{"dropped", r.original})
	}
	for _, r := range s.freed {
		outcome.Changes = append(outcome.Changes, Change{"freed", r.original})
	}
	slices.SortFunc(s.ordered, func(a, b *record) int { return a.compare(b.slot) })
	for _, r := range s.ordered {
		e := r.settled(s.update.Now)
		outcome.Lock.entries = append(outcome.Lock.entries, e)
		if line := e.text(); line != r.original {
			outcome.Changes = append(outcome.Changes, Change{r.verb(), line})
		}
	}
	outcome.Use = s.use()
	return outcome
}

func (r *record) verb() string {
	switch {
	case r.pinned:
		return "recorded"
	case r.borrowed, r.isReleased() && len(r.users) > 0:
		return "restored"
	case r.original == "":
		return "allocated"
	case len(r.users) == 0 && !r.isReleased():
		return "released"
	default:
		return "updated"
	}
}
