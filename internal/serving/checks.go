package serving

import (
	"net/netip"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/render"
)

// Checks ties the backends of one plan to their probes. It never changes.
type Checks struct {
	plan   *render.HostPlan
	probes map[*render.Backend]probe
}

type probe struct {
	key health.Key
	// patience is how long the first answer may take.
	patience time.Duration
}

// Statuses is a reading of the health monitor.
type Statuses map[health.Key]health.Status

// History is what is known of backends before their checks are watched.
type History struct {
	// Checks are those of the previous plan, and nil at the start.
	Checks   *Checks
	Statuses Statuses
	// Current is what the kernel holds.
	Current render.Table
}

// server is a backend's identity when its check changes.
type server struct {
	frontend render.Frontend
	address  netip.AddrPort
}

// NewChecks returns a plan's checks, and what to watch for them. A backend that
// is serving starts healthy, one that was failing starts unhealthy even if its
// check has changed, and a new one starts unknown.
func NewChecks(plan *render.HostPlan, history History) (*Checks, []health.Watch) {
	checks := &Checks{plan: plan, probes: map[*render.Backend]probe{}}
	var watches []health.Watch
	var past *recollection
	for i := range plan.Services {
		service := &plan.Services[i]
		for j := range service.Backends {
			backend := &service.Backends[j]
			check := service.CheckOf(backend)
			if check == nil {
				continue
			}
			if past == nil {
				past = history.recollect()
			}
			target := health.Target{Address: backend.Address, Check: *check}
			p := probe{key: target.Key(), patience: time.Duration(check.Timeout) + firstProbeMargin}
			checks.probes[backend] = p
			watches = append(watches, health.Watch{Target: target, Initial: past.stateOf(service, j, history.Statuses[p.key].State)})
		}
	}
	return checks, watches
}

// firstProbeMargin covers the staggering of first probes on a busy host.
const firstProbeMargin = 10 * time.Second

type recollection struct {
	states    map[server]health.State
	frontends map[render.Frontend]bool
	loaded    map[render.Frontend]bool
	weights   map[place]uint32
}

func (h History) recollect() *recollection {
	r := &recollection{states: map[server]health.State{}, frontends: map[render.Frontend]bool{}, loaded: map[render.Frontend]bool{}, weights: map[place]uint32{}}
	for _, service := range h.Current {
		r.loaded[service.Frontend] = true
		for _, destination := range service.Destinations {
			r.weights[place{service.Frontend, destination.Address}] = destination.Weight
		}
	}
	if h.Checks == nil {
		return r
	}
	for i := range h.Checks.plan.Services {
		service := &h.Checks.plan.Services[i]
		r.frontends[service.Frontend] = true
		for j := range service.Backends {
			state := health.Up
			if p, checked := h.Checks.probes[&service.Backends[j]]; checked {
				state = h.Statuses[p.key].State
			}
			r.states[server{service.Frontend, service.Backends[j].Address}] = state
		}
	}
	return r
}

func (r *recollection) stateOf(service *render.Service, index int, saved health.State) health.State {
	backend := &service.Backends[index]
	if r.frontends[service.Frontend] {
		return r.states[server{service.Frontend, backend.Address}]
	}
	// The kernel's weight is more recent than anything saved, but speaks for one
	// backend only where no other shares the destination.
	weight, present := r.weights[place{service.Frontend, backend.Destination()}]
	shared := (index > 0 && service.Backends[index-1].Destination() == backend.Destination()) ||
		(index+1 < len(service.Backends) && service.Backends[index+1].Destination() == backend.Destination())
	switch {
	case !r.loaded[service.Frontend]:
		// After a reboot, the first probe knows better than a record of any age.
		return health.Unknown
	case weight > 0 && (!shared || saved == health.Unknown):
		return health.Up
	case present && weight == 0 && saved == health.Up:
		return health.Unknown
	default:
		return saved
	}
}

// StatusOf returns the status of a backend of the plan, if it has a check.
func (c *Checks) StatusOf(backend *render.Backend, statuses Statuses) (health.Status, bool) {
	p, checked := c.probes[backend]
	return statuses[p.key], checked
}

// StateOf is Up for a backend with no check, and Down for one whose first
// answer is overdue, so that nothing waits for it forever.
func (c *Checks) StateOf(backend *render.Backend, statuses Statuses, now time.Time) health.State {
	status, checked := c.StatusOf(backend, statuses)
	switch {
	case !checked:
		return health.Up
	case status.State == health.Unknown && c.Answered(backend, statuses, now):
		return health.Down
	default:
		return status.State
	}
}

// Answered reports whether a backend's check has answered, or is overdue.
func (c *Checks) Answered(backend *render.Backend, statuses Statuses, now time.Time) bool {
	p, checked := c.probes[backend]
	status := statuses[p.key]
	return !checked || status.Answered || now.Sub(status.Since) > p.patience
}

// AllAnswered reports whether Answered holds for every backend.
func (c *Checks) AllAnswered(statuses Statuses, now time.Time) bool {
	for backend := range c.probes {
		if !c.Answered(backend, statuses, now) {
			return false
		}
	}
	return true
}
