package serving

import (
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// routers decides whether this gateway is fit for each VIP.
type routers struct {
	// ready never forgets a router of the plan, so that a new backend whose
	// check is yet to answer cannot delay a failover.
	ready map[routerKey]bool
	// waiting are the others.
	waiting []*render.Router
	// members holds the entries of each service and pool. It is built only while a router waits.
	members map[[2]string][]*entry
	// isDue says that the announcers must hear the groups again.
	isDue    bool
	repeatAt time.Time

	heldAtStart []render.Address
	status      []model.RouterStatus
	// transitions is the sum of the masters'.
	transitions uint64
	// last is the result of the last Announce.
	last model.Outcome
}

type routerKey struct {
	pool   string
	family topology.Family
	vrid   uint8
}

func keyOf(router *render.Router) routerKey {
	return routerKey{router.Pool, router.Family, router.VRID}
}

func (r *routers) replan(now time.Time, previous, plan *render.HostPlan) {
	ready := map[routerKey]bool{}
	r.waiting = nil
	for i := range plan.Routers {
		router := &plan.Routers[i]
		if r.ready[keyOf(router)] {
			ready[keyOf(router)] = true
		} else {
			r.waiting = append(r.waiting, router)
		}
	}
	r.ready = ready
	// A router that is leaving may take a VIP with it that has just become static.
	if len(previous.Routers) > 0 && len(plan.Addresses) > 0 {
		r.repeatAt = now.Add(time.Second / 2)
	}
}

func (r *routers) note(status []model.RouterStatus, k *kernelState) {
	var transitions uint64
	for _, s := range status {
		if s.Role == model.Master {
			transitions += s.Counters.Transitions
		}
	}
	k.newVIPs = k.newVIPs || (transitions != r.transitions && transitions > 0)
	r.status, r.transitions = status, transitions
}

// announce reports whether the announcers have anything to hear.
func (m *Machine) announce() bool {
	r := &m.routers
	held := model.IPs(r.heldAtStart)
	r.waiting = slices.DeleteFunc(r.waiting, func(router *render.Router) bool {
		// A restart moves nothing: this host served those VIPs a moment ago, with this table.
		isReady := m.isReady(router, !slices.ContainsFunc(router.VIPs, func(vip render.Address) bool { return held[vip.IP] }))
		r.ready[keyOf(router)], r.isDue = isReady, r.isDue || isReady
		return isReady
	})
	if len(r.waiting) == 0 {
		r.members, r.heldAtStart = nil, nil
	}
	if !r.isDue {
		return false
	}
	lacksPods := map[[2]string]bool{}
	for _, pods := range m.pods {
		for e := range pods.users {
			if pods.ready == nil {
				lacksPods[[2]string{e.service.Pool, e.service.Name}] = true
			}
		}
	}
	groups := []model.Group{{Kind: topology.AnnounceStatic, Gateway: m.plan.Gateway, VIPs: m.plan.Addresses, Ready: true}}
	for i := range m.plan.Routers {
		router := &m.plan.Routers[i]
		// It may take a vacant VIP, but not one from a peer that has the pods.
		yields := slices.ContainsFunc(router.Services, func(name string) bool { return lacksPods[[2]string{router.Pool, name}] })
		groups = append(groups, model.Group{
			Kind: topology.AnnounceVRRP, Gateway: m.plan.Gateway, VIPs: router.VIPs, Router: router,
			Ready: r.ready[keyOf(router)], Preempt: router.Preempt && !yields,
		})
	}
	r.isDue, m.kernel.isBusy = false, true
	m.out.Emit(model.Announce{Groups: groups})
	return true
}

func (m *Machine) announced(result model.Announced) {
	m.kernel.isBusy, m.routers.last = false, result.Outcome
	m.routers.note(result.Routers, &m.kernel)
	m.noteOutcome(result.Outcome, nil, nil)
}

// isReady reports whether a router's services could serve now.
func (m *Machine) isReady(router *render.Router, needsAnswers bool) bool {
	if m.routers.members == nil {
		m.routers.members = map[[2]string][]*entry{}
		for _, service := range m.plan.Services {
			key := [2]string{service.Pool, service.Name}
			m.routers.members[key] = append(m.routers.members[key], m.entries[service.Frontend])
		}
	}
	balances, anyLoaded := false, false
	for _, name := range router.Services {
		for _, e := range m.routers.members[[2]string{router.Pool, name}] {
			if needsAnswers && m.awaitsAnswer(e) {
				return false
			}
			balances, anyLoaded = true, anyLoaded || m.isLoaded(e)
		}
	}
	// One service that no gateway can load must not take its VRID's others down.
	return anyLoaded || !balances
}

func (m *Machine) awaitsAnswer(e *entry) bool {
	return (m.lacksPods(e) && m.podsOf(e.service).isListing) || slices.ContainsFunc(e.checks, func(c *check) bool { return c != nil && !c.answered })
}

// isLoaded reports whether the host has all that a service's traffic needs.
func (m *Machine) isLoaded(e *entry) bool {
	if e.service == nil || m.kernel.last.NoIPVS || (len(e.failures) > 0 && (e.table == nil || len(e.table.Destinations) == 0)) {
		return false
	}
	translates := slices.ContainsFunc(e.service.Backends, func(b render.Backend) bool { return b.Method == topology.MethodNAT })
	return !translates || (!m.kernel.last.NoForwarding && (!e.service.SNAT || !m.kernel.last.NoSNAT))
}
