package vrrp

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// configure makes the given routers the machine's. Those that it has keep their state.
func (m *machine) configure(now time.Time, specs []spec) {
	held := map[render.Address]*instance{}
	for _, r := range m.routers {
		for _, vip := range r.held() {
			held[vip] = r
		}
	}
	previous, wanted := m.routers, m.identify(specs)
	m.routers = nil
	byID := make(map[routerID]*instance, len(wanted))
	for id, s := range wanted {
		r := m.byID[id]
		if r == nil {
			r = &instance{spec: s, id: id, role: model.Backup, since: now, inherits: true}
			// The peers of a restarting master wait only so long.
			if !m.isConfigured && !s.Restarted {
				r.listensUntil = now.Add(s.StartupDelay)
			}
			r.awaitMaster(now)
		}
		s.obstacle = cmp.Or(s.obstacle, s.Fault)
		r.update(now, s)
		r.carry(now, held)
		byID[id] = r
		m.routers = append(m.routers, r)
	}
	m.byID, m.isConfigured = byID, len(byID) > 0 || m.isConfigured
	for _, r := range previous {
		if byID[r.id] == nil {
			m.resign(now, r, "it was removed")
		}
	}
	// Interface names are left for last, so that all members agree on the order.
	slices.SortFunc(m.routers, func(a, b *instance) int {
		return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.VRID, b.VRID), a.VIPs[0].IP.Compare(b.VIPs[0].IP),
			cmp.Compare(a.Interface, b.Interface), cmp.Compare(a.id.clash, b.id.clash))
	})
	m.formGroups()
	m.pending.claimsChanged = true
}

// identify gives each spec its ID. Of two that want the same, the one that
// already runs keeps it, and the other gets a fault.
func (m *machine) identify(specs []spec) map[routerID]spec {
	var running, others []spec
	for _, s := range specs {
		if r := m.byID[routerID{channel: s.channel(), vrid: s.VRID}]; r != nil && r.sharesVIPWith(s) {
			running = append(running, s)
		} else {
			others = append(others, s)
		}
	}
	identified := make(map[routerID]spec, len(specs))
	taken := make(map[routerID]int, len(specs))
	for _, s := range append(running, others...) {
		id := routerID{channel: s.channel(), vrid: s.VRID}
		clash := taken[id]
		taken[id]++
		if id.clash = clash; clash > 0 && s.obstacle == "" {
			s.obstacle = fmt.Sprintf("another router has this vrid on interface %q: put the pools of one interface in one segment", s.Interface)
		}
		identified[id] = s
	}
	return identified
}

func (m *machine) formGroups() {
	m.groups = nil
	places := map[string]int{}
	for _, r := range m.routers {
		if place, found := places[r.SyncGroup]; found && r.SyncGroup != "" {
			m.groups[place] = append(m.groups[place], r)
		} else {
			places[r.SyncGroup] = len(m.groups)
			m.groups = append(m.groups, []*instance{r})
		}
	}
	for _, group := range m.groups {
		for _, r := range group {
			r.group = group
		}
	}
}

func (r *instance) update(now time.Time, s spec) {
	if r.role == model.Master && s.Interval != r.Interval {
		// Backups go by the old interval until they hear the new one.
		if r.hurried == 0 || r.Interval < r.hurriedInterval {
			r.hurriedInterval = r.Interval
		}
		r.hurried, r.advertAt = missedAdverts, now
	}
	if r.role == model.Master && (!slices.Equal(s.Peers, r.Peers) || !slices.Equal(s.VIPs, r.VIPs) || s.Priority != r.Priority || s.Admitted != r.Admitted) {
		r.advertAt = now
	}
	former := r.Peers
	r.spec = s
	for _, peer := range former {
		r.invite(now, peer)
	}
	r.relist()
}

// carry keeps the VIPs that came to a backup from a router that held them here.
func (r *instance) carry(now time.Time, held map[render.Address]*instance) {
	r.carried = nil
	if r.role != model.Backup {
		return
	}
	for _, vip := range r.VIPs {
		holder := held[vip]
		if holder == nil {
			continue
		}
		r.carried = append(r.carried, vip)
		if holder != r {
			r.carryEnds = now.Add(skewGrace)
		}
	}
}
