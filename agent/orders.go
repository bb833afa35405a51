package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/state"
)

// An order runs in the loop.
type order func(a *agent, ctx context.Context, request control.Request, reply *control.Reply) error

var orders = map[string]order{
	control.Hold:        (*agent).hold,
	control.Resume:      (*agent).resume,
	control.Rejoin:      (*agent).rejoin,
	control.Rollback:    (*agent).rollback,
	control.Cleanup:     (*agent).cleanup,
	control.Drain:       (*agent).drain,
	control.Undrain:     (*agent).undrain,
	control.Connections: (*agent).connections,
}

// handle answers an operator, outside the loop.
func (a *agent) handle(ctx context.Context, request control.Request) (reply control.Reply) {
	var err error
	switch run := orders[request.Command]; {
	case request.Command == control.Status:
		reply.Status = observer{a}.Status()
	case request.Command == control.Sync:
		err = a.sync(ctx, request.Commit, &reply)
	case a.config.DryRun:
		err = errors.New("this agent makes a dry run, and takes no orders")
	case request.Command == control.Handover:
		err = a.handover(ctx, &reply)
	case run == nil:
		err = fmt.Errorf("this agent does not know the command %q: restart it after an upgrade", request.Command)
	default:
		err = a.inLoop(ctx, func(ctx context.Context) error { return run(a, ctx, request, &reply) })
	}
	if err != nil {
		reply.Error = err.Error()
	}
	return reply
}

// saveOrders leaves an order in force even if it cannot be saved: a full disk is
// no reason to go on sending traffic to a backend.
func (a *agent) saveOrders() error {
	if err := a.dir.Save(&a.orders); err != nil {
		return fmt.Errorf("done, but it will not survive a restart: %w", err)
	}
	return nil
}

func endOf(length time.Duration) time.Time {
	if length == 0 {
		return time.Time{}
	}
	return time.Now().Add(length)
}

func describeEnd(end time.Time, command string) string {
	if end.IsZero() {
		return fmt.Sprintf("until %q", "vipsmith "+command)
	}
	return "until " + end.Format(time.RFC3339)
}

func (a *agent) hold(_ context.Context, request control.Request, reply *control.Reply) error {
	hold := &state.Hold{Reason: cmp.Or(request.Reason, "no reason given"), Since: time.Now(), Until: endOf(request.For)}
	a.orders.Hold = hold
	a.log.Info("holding new commits", "reason", hold.Reason, "for", request.For)
	reply.Sayf("holding new commits %s", describeEnd(hold.Until, "resume"))
	return a.saveOrders()
}

// expireHold reports whether the hold has just ended.
func (a *agent) expireHold() bool {
	hold := a.orders.Hold
	if hold == nil || !isDue(hold.Until) {
		return false
	}
	a.log.Info("the hold has expired", "reason", hold.Reason)
	a.orders.Hold = nil
	a.saveOrdersQuietly()
	return true
}

const rejoined = "taking part in VRRP again"

func (a *agent) rejoin(_ context.Context, _ control.Request, reply *control.Reply) error {
	if !a.orders.HandedOver {
		reply.Sayf("this host was not handed over")
		return nil
	}
	reply.Sayf(rejoined)
	a.log.Info("resuming", "what", rejoined)
	a.orders.HandedOver = false
	a.failover.resume()
	return a.saveOrders()
}

func (a *agent) resume(ctx context.Context, _ control.Request, reply *control.Reply) error {
	o := &a.orders
	if o.Hold != nil {
		reply.Sayf("lifted the hold")
	}
	if o.Rollback != nil {
		reply.Sayf("ended the rollback")
	}
	if o.HandedOver {
		reply.Sayf(rejoined)
	}
	// The routine end of maintenance must not also allow what came meanwhile.
	if o.Rewind != nil && !o.Rewind.Approved && len(reply.Messages) == 0 {
		o.Rewind.Approved = true
		reply.Sayf("allowed the older commit")
	}
	if o.Removal != nil && len(reply.Messages) == 0 {
		o.Removal.Approved = true
		reply.Sayf("allowed the held commit: %s", o.Removal.Summary)
	}
	if len(reply.Messages) == 0 {
		reply.Sayf("nothing was held")
		return nil
	}
	a.log.Info("resuming", "what", strings.Join(reply.Messages, "; "))
	o.Hold, o.Rollback, o.HandedOver = nil, nil, false
	a.failover.resume()
	err := a.saveOrders()
	if a.admit(ctx); a.report.Held != nil {
		reply.Warnings = append(reply.Warnings, "the newest commit is still held: "+a.report.Held.Reason)
	}
	return err
}

func (a *agent) rollback(ctx context.Context, request control.Request, reply *control.Reply) error {
	index, err := rollbackTarget(a.applied.History, request.Commit)
	if err != nil {
		return err
	}
	history := slices.Clone(a.applied.History)
	target := history[index]
	for i := index + 1; i < len(history); i++ {
		history[i].Undone = true
	}
	plan, err := a.dir.LoadPlan(target.Plan)
	if err != nil {
		return err
	}
	if !target.Complete && a.committed != nil {
		plan = plan.WithExposureOf(a.committed)
		sealed, err := state.Seal(plan)
		if err != nil {
			return err
		}
		if err := a.dir.SavePlan(sealed); err != nil {
			return err
		}
		target.Plan = sealed.Hash
	}
	rollback := &state.Rollback{From: []state.Revision{*a.applied.Current()}, Since: time.Now()}
	if a.orders.Rollback != nil {
		rollback.From = append(rollback.From, a.orders.Rollback.From...)
	}
	if a.candidate != nil && !a.candidate.Revision.Same(a.applied.Current()) {
		rollback.From = append(rollback.From, a.candidate.Revision)
	}
	for i := range rollback.From {
		// A commit that returns to the target's plan is welcome.
		if rollback.From[i].Plan == target.Plan {
			rollback.From[i].Plan = ""
		}
	}
	// The order is saved first. Without it, a restart would undo the rollback.
	a.orders.Rollback, a.orders.Removal, target.Time, target.Undone = rollback, nil, time.Now(), false
	a.applied = (&state.Applied{History: history}).With(target)
	if err = a.saveOrders(); err == nil {
		err = a.dir.Save(a.applied)
	}
	a.log.Warn("rolling back", "commit", target.Name(), "subject", target.Subject)
	a.follow(ctx, plan)
	a.admit(ctx)
	reply.Sayf(`rolled back to %s, until a commit changes this host's plan, or "vipsmith resume"`, target.Name())
	return cmp.Or(err, a.failure())
}

// rollbackTarget defaults to the latest revision that gave this host another plan,
// and was not itself rolled back.
func rollbackTarget(history []state.Revision, commit string) (int, error) {
	const shortestPrefix = 4
	var known []string
	for i := len(history) - 2; i >= 0; i-- {
		r := &history[i]
		named := len(commit) >= shortestPrefix && strings.HasPrefix(cmp.Or(r.Commit, r.Name()), strings.ToLower(commit))
		if named || (commit == "" && !r.Undone && r.Plan != history[len(history)-1].Plan) {
			return i, nil
		}
		known = append(known, r.Name())
	}
	if commit == "" || len(known) == 0 {
		return 0, errors.New("this host has applied no earlier plan: revert the commit in git")
	}
	return 0, fmt.Errorf("%q is not among the earlier commits of this host: choose from %s", commit, strings.Join(known[:min(len(known), 10)], ", "))
}

func (a *agent) failure() error {
	failures := slices.Concat(a.report.Failures, a.failover.faults())
	if len(failures) == 0 {
		return nil
	}
	return fmt.Errorf("the host has not converged:\n%s", strings.Join(failures[:min(len(failures), mostListed)], "\n"))
}

func (a *agent) handover(ctx context.Context, reply *control.Reply) error {
	if err := a.failover.handover(ctx); err != nil {
		return err
	}
	// The VIPs are gone, so that is recorded even if the operator has stopped waiting.
	ctx = context.WithoutCancel(ctx)
	reply.Sayf(`handed every VRRP address over, until "vipsmith resume"`)
	return a.inLoop(ctx, func(context.Context) error {
		a.log.Warn("handed the VIPs over")
		a.orders.HandedOver = true
		return a.saveOrders()
	})
}
