package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/vipsmith/vipsmith/render"
)

// Once restores the last good state, polls once, and applies the result. It
// succeeds only if the host then holds the newest commit. A dry run succeeds if
// it could tell what is due, and may stand beside a running agent.
//
// A removed backend that still has connections stays at weight 0 for a later
// run to delete. VIPs that are shared with another gateway are not taken, as
// only a running agent can defend them.
func Once(ctx context.Context, config Config) error {
	a, err := start(ctx, config, true)
	if err != nil {
		return err
	}
	defer a.close()
	result := a.poller.Once(ctx)
	a.consider(ctx, result)
	a.settle(ctx)
	a.saveRuntime()
	if ctx.Err() != nil {
		return fmt.Errorf("interrupted before the host converged: %w", context.Cause(ctx))
	}
	return a.outcome(result)
}

// settle waits for the first answers of the checks, and for the drains that are
// about to end.
func (a *agent) settle(ctx context.Context) {
	const pace, drainPatience, routerPatience = 50 * time.Millisecond, 15 * time.Second, 3 * time.Second
	waitWhile := func(patience time.Duration, busy func() bool) {
		for deadline := time.Now().Add(patience); ctx.Err() == nil && busy() && time.Now().Before(deadline); {
			select {
			case <-a.monitor.Changed():
				a.converge(ctx, tableOnly)
			case <-time.After(pace):
				a.tend(ctx)
			}
		}
	}
	waitWhile(a.config.Git.Timeout, a.pods.isListing)
	a.followPods(ctx)
	// Each check has a patience of its own.
	waitWhile(48*time.Hour, func() bool { return a.progress.unanswered && a.progress.wasRead })
	waitWhile(drainPatience, func() bool { return a.report.Converged && a.memory.Settling() })
	waitWhile(routerPatience, func() bool { return a.report.Converged && a.failover.isElecting() })

	if a.plan != nil && !a.config.DryRun && slices.ContainsFunc(a.plan.Routers, func(r render.Router) bool { return len(r.Peers) > 0 }) {
		a.log.Warn("not taking the VIPs that other gateways share: those need an agent that keeps running")
	}
}

func (a *agent) outcome(result pollResult) error {
	failures := slices.Concat(a.report.Failures, a.failover.faults(), a.pods.problems())
	if len(failures) == 0 && a.failover.isElecting() {
		failures = []string{"this host is not the master of its own virtual routers: look for a foreign router"}
	}
	all := &multierror.Error{ErrorFormat: func(errs []error) string {
		text := "the host has not converged:"
		for _, err := range errs {
			text += "\n\t" + err.Error()
		}
		return text
	}}
	switch {
	case result.Err != nil:
		all = multierror.Append(all, result.Err)
	case a.report.Rejected != nil && len(a.report.Rejected.Diagnostics) > 0:
		all = multierror.Append(all, result.Candidate.Rejection)
	case a.report.Rejected != nil:
		all = multierror.Append(all, errors.New(a.report.Rejected.Reason))
	case a.report.Held != nil:
		all = multierror.Append(all, fmt.Errorf("%s is held: %s", result.Candidate.Revision.Name(), a.report.Held.Reason))
	}
	for _, failure := range failures {
		all = multierror.Append(all, errors.New(failure))
	}
	return all.ErrorOrNil()
}
