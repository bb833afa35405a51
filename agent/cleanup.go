package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/importer/keepalived"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/vrrp"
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
	left, err := a.leaveToKeepalived()
	if err != nil {
		return err
	}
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
	report := a.dataplane.Cleanup(ctx)
	a.noteChanges(report, started)
	a.report.Converged, a.report.Failures, a.notices = false, texts(report.Failures), notices{}
	reply.Messages, reply.Warnings = slices.Concat(texts(report.Changes), report.Safeguards, left), append(reply.Warnings, report.Warnings...)
	if len(reply.Messages) == 0 {
		reply.Sayf("nothing here belongs to vipsmith")
	}
	a.admit(ctx)
	return cmp.Or(a.failure(), saveErr)
}

// leaveToKeepalived gives up what a keepalived has taken over, and says what that is.
// The kernel does not record whose a service is, so only the configuration can tell.
func (a *agent) leaveToKeepalived() (lines []string, err error) {
	daemons := keepalived.Running()
	for _, daemon := range daemons {
		if daemon.Err != nil {
			return nil, fmt.Errorf("keepalived runs as process %s, and %s does not tell what it serves: %w; nothing was removed: mend that, or stop keepalived",
				daemon.PID, daemon.Config, daemon.Err)
		}
	}
	for _, daemon := range daemons {
		for _, thing := range a.dataplane.Disown(daemon.Frontends, daemon.Addresses, daemon.Syncs) {
			lines = append(lines, fmt.Sprintf("leave %s to keepalived", thing))
		}
	}
	return lines, nil
}
