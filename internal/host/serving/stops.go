package serving

import (
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// allowedTime is how long after its commit an outage is taken for the one that it allows.
const allowedTime = 10 * time.Minute

func (m *Machine) allowOutages(plan *render.HostPlan, allowed model.Allowances) {
	if m.plan == nil || allowed.Outages == nil {
		return
	}
	for _, now := range model.Changes(m.plan.Services, plan.Services) {
		if now != nil && allowed.Outage(now.Name) {
			m.entry(now.Frontend).mayStopUntil = m.now.Add(allowedTime)
		}
	}
}

// noteStop records when a service that served has stopped, unless someone meant that.
func (m *Machine) noteStop(e *entry, before model.Fitness) {
	isMeant := e.service == nil || !model.MayServe(e.service) || m.now.Before(e.mayStopUntil)
	switch isStopped := e.fitness == model.Unfit && !isMeant; {
	case isStopped && before > model.Unfit:
		e.stopped = m.now
	case !isStopped && m.stopped[e]:
		e.stopped = time.Time{}
	default:
		return
	}
	m.stopped.set(e, !e.stopped.IsZero())
	m.runtimeVersion++
}
