package keepalived

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

// election is a sync group, or an instance that is in none. Its first
// instance speaks for all, since the agent judges them as one.
type election []*instance

// readElections reads the sync groups, and what they and the instances track.
func (h *host) readElections(byName map[string]*instance) {
	defined := readDefinitions(h.root)
	var elections []election
	for _, s := range h.root.blocks("vrrp_sync_group") {
		if members := readMembers(s, byName); len(members) > 0 {
			members.readGroup(s, defined)
			elections = append(elections, members)
		} else {
			s.ignore("it has no member")
		}
	}
	for _, in := range h.instances {
		if in.syncGroup == "" {
			in.trackers = append(in.trackers, defined.readTrackers(in.statement, false)...)
			elections = append(elections, election{in})
		}
	}
	defined.reportUnused()
	h.shareTrackedLinks(elections)
}

func readMembers(s *statement, byName map[string]*instance) (members election) {
	for _, entry := range s.entries("group") {
		for _, name := range entry.wordsFrom(0) {
			if in := byName[name]; in != nil && in.syncGroup == "" {
				in.syncGroup, members = draft.Name(s.word(1)), append(members, in)
			} else {
				entry.ignore("there is no instance %s, or another group has it", draft.Quote(name))
			}
		}
	}
	// Every host then picks the same first one, in whichever order it lists them.
	slices.SortStableFunc(members, func(a, b *instance) int { return a.lowestVIP().Compare(b.lowestVIP()) })
	return members
}

func (in *instance) lowestVIP() netip.Addr {
	return slices.MinFunc(in.vips, func(a, b vip) int { return a.prefix.Addr().Compare(b.prefix.Addr()) }).prefix.Addr()
}

func (e election) readGroup(s *statement, defined definitions) {
	first, trackers := e[0], defined.readTrackers(s, false)
	dropsWeights := len(s.all("sync_group_tracking_weight", "global_tracking")) == 0
	for _, in := range e {
		for _, t := range append(in.trackers, defined.readTrackers(in.statement, dropsWeights)...) {
			if !slices.ContainsFunc(trackers, func(other tracker) bool { return other.Name == t.Name && other.Check.Name == t.Check.Name }) {
				trackers = append(trackers, t)
			}
		}
		in.trackers = nil
		if in.priority != first.priority {
			s.report.Losef(in.at, "priority %d: a gateway has one priority in a sync group, here %d", in.priority, first.priority).
				Note(first.at, "it comes from this instance")
			in.priority = first.priority
		}
	}
	first.trackers, first.hooks = trackers, append(first.hooks, readHooks(s, "GROUP", "sync")...)
}

// uses reports whether a link carries adverts or VIPs, which the agent tracks unasked.
func (e election) uses(link string) bool {
	return slices.ContainsFunc(e, func(in *instance) bool {
		return in.link == link || slices.ContainsFunc(in.vips, func(v vip) bool { return v.device == link })
	})
}

// shareTrackedLinks moves to the gateway the links that all of its routers depend on, since there
// each host can have its own names for them.
func (h *host) shareTrackedLinks(elections []election) {
	for _, e := range elections {
		for _, t := range e[0].trackers {
			link := t.Check.Name
			isIndependent := func(other election) bool {
				return !other.uses(link) && !slices.ContainsFunc(other[0].trackers, func(t tracker) bool { return t.isPlainLink() && t.Check.Name == link })
			}
			if t.isPlainLink() && !e.uses(link) && !slices.ContainsFunc(elections, isIndependent) {
				h.track = append(h.track, link)
			}
		}
	}
	h.track = slices.Compact(slices.Sorted(slices.Values(h.track)))
	for _, e := range elections {
		e[0].trackers = slices.DeleteFunc(e[0].trackers, func(t tracker) bool {
			if t.Check.Type == "interface" && !t.isPlainLink() && t.Check.Name == e[0].link && len(e) == 1 {
				t.entry.ignore("keepalived gives an instance's own interface no weight")
				return true
			}
			return t.isPlainLink() && (e.uses(t.Check.Name) || slices.Contains(h.track, t.Check.Name))
		})
	}
}
