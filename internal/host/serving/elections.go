package serving

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// An election is some VIPs that come and go together: those of a router, of a sync group, or of a tracked static service.
type election struct {
	routers  []*render.Router
	tracked  *render.Tracked
	trackers []*tracker
	// isRestarted says that an earlier process held its VIPs.
	isRestarted bool
	// entries are its balanced services, and counts how many of them have each fitness.
	entries []*entry
	counts  [model.Fit + 1]int
	standing
}

// replanElections keeps the standing of each router, and the state of each tracker.
func (m *Machine) replanElections(plan *render.HostPlan) {
	r := &m.routers
	previous, held := r.elections, model.IPs(r.heldAtStart)
	formerRouters, formerStatic := r.byRouter, map[[2]string]*election{}
	for _, v := range previous {
		if v.tracked != nil {
			formerStatic[[2]string{v.tracked.Pool, v.tracked.Service}] = v
		}
	}
	r.elections, r.byRouter, r.changing, r.isDue = nil, map[routerKey]*election{}, map[*election]bool{}, true
	var watch model.WatchChecks
	for i := range plan.Tracked {
		v := &election{tracked: &plan.Tracked[i]}
		r.elections = append(r.elections, v)
		m.track(v, v.tracked.Trackers, formerStatic[[2]string{v.tracked.Pool, v.tracked.Service}], &watch)
	}
	syncGroups := map[string]*election{}
	for i := range plan.Routers {
		router := &plan.Routers[i]
		v, former := syncGroups[router.SyncGroup], formerRouters[keyOf(router)]
		if v == nil || router.SyncGroup == "" {
			v = &election{}
			r.elections, syncGroups[router.SyncGroup] = append(r.elections, v), v
		}
		if former != nil {
			v.standing, v.isRestarted = former.standing, former.isRestarted
		}
		if former != nil && !slices.ContainsFunc(former.routers, func(old *render.Router) bool { return slices.Equal(old.Services, router.Services) }) {
			v.committedAt = m.now
		}
		v.isRestarted = v.isRestarted || slices.ContainsFunc(router.VIPs, func(vip render.Address) bool { return held[vip.IP] })
		v.routers, r.byRouter[keyOf(router)], r.changing[v] = append(v.routers, router), v, true
		m.track(v, router.Trackers, former, &watch)
	}
	for _, v := range previous {
		m.untrack(v, &watch)
	}
	if len(watch.Add)+len(watch.Drop) > 0 {
		m.out.Emit(watch)
	}
	m.enrol(plan)
}

// enrol gives each balanced service the election of its VIP.
func (m *Machine) enrol(plan *render.HostPlan) {
	type place struct {
		pool, service string
		family        topology.Family
	}
	elections := map[place]*election{}
	for i := range plan.Routers {
		router := &plan.Routers[i]
		for _, name := range router.Services {
			// A mark may serve a family that has no VIP.
			v := m.routers.byRouter[keyOf(router)]
			elections[place{router.Pool, name, router.Family}], elections[place{router.Pool, name, ""}] = v, v
		}
	}
	for _, e := range m.entries {
		e.election = nil
		if e.planned == nil || len(elections) == 0 {
			continue
		}
		if v := cmp.Or(elections[place{e.planned.Pool, e.planned.Name, e.frontend.Family}], elections[place{e.planned.Pool, e.planned.Name, ""}]); v != nil {
			e.election, v.entries = v, append(v.entries, e)
			v.counts[e.fitness]++
		}
	}
}

// Standing is one election, as the status shows it. VIP is the first of a router or of a tracked service.
type Standing struct {
	model.Election
	VIP     netip.Addr
	Tracked *render.Tracked
}

func (m *Machine) describeElections() {
	m.report.Standings = nil
	for _, v := range m.routers.elections {
		described := model.Election{Unfit: v.unfitness()}
		for _, t := range v.trackers {
			described.Trackers = append(described.Trackers, t.status())
		}
		if v.tracked != nil {
			m.report.Standings = append(m.report.Standings, Standing{described, v.tracked.VIPs[0].IP, v.tracked})
		}
		for _, router := range v.routers {
			described.BasePriority, described.Yielding = m.plan.PriorityOf(router), !router.NoYield && v.admitted != 0 && v.admitted < model.Fit
			m.report.Standings = append(m.report.Standings, Standing{described, router.VIPs[0].IP, nil})
		}
	}
}
