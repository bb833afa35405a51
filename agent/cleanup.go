package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/vrrp"
	"github.com/vipsmith/vipsmith/render"
)

func (a *agent) cleanup(ctx context.Context, _ control.Request, reply *control.Reply) error {
	if _, err := a.dataplane.Read(ctx); err != nil {
		return err
	}
	if a.committed != nil {
		// The record may have been lost, and a start would adopt these too.
		a.dataplane.Adopt(ctx, a.committed)
	}
	reply.Warnings = a.notices.damage
	// A running agent would put everything back with its next poll.
	a.orders = state.Orders{}
	if unknown := a.candidate != nil && isUnknownHost(a.candidate.Rejection); a.poller != nil && !unknown {
		a.orders.Hold = &state.Hold{Reason: "cleaned up", Since: time.Now()}
		defer reply.Sayf(`holding new commits until "vipsmith resume"`)
	}
	a.log.Warn("cleaning up")
	a.applied, a.committed, a.plan, a.checks, a.memory, a.progress = &state.Applied{}, nil, nil, nil, serving.Memory{}, progress{}
	a.pods.close()
	a.pods = pods{}
	saveErr := errors.Join(a.dir.Save(&a.orders), a.dir.Save(a.applied), a.dir.Save(&state.Runtime{}), a.dir.Save(&state.Pods{}))
	a.monitor.Watch(nil)
	a.failover.stop((*vrrp.Speaker).Close)

	started := time.Now()
	report := a.dataplane.Apply(ctx, &render.HostPlan{}, nil, true)
	a.noteChanges(report, started)
	a.report.Converged, a.report.Failures, a.notices = false, texts(report.Failures), notices{}
	reply.Messages = texts(report.Changes)
	if len(report.Changes) == 0 {
		reply.Sayf("nothing here belongs to vipsmith")
	}
	a.admit(ctx)
	return cmp.Or(a.failure(), saveErr)
}
