package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// errNoGateways keeps the loss of every gateway from reading as "run what has no pool".
var errNoGateways = errors.New("this host was a gateway, and the topology now has none")

// consider takes the result of a poll.
func (a *agent) consider(ctx context.Context, result pollResult) {
	a.noteAttempt(result)
	c := result.Candidate
	if c == nil {
		return
	}
	if result.Rewritten {
		a.log.Warn("the history was rewritten, by a force-push or a rewind", "commit", c.Revision.Name())
		a.report.Rewritten = new(status.CommitOf(&c.Revision))
	}
	a.candidate = c
	if len(a.report.Sources) == 0 {
		// They could not be opened at the start.
		for _, snapshot := range c.Snapshots {
			a.report.Sources = append(a.report.Sources, snapshot.Name)
		}
	}
	a.admit(ctx)
	if a.config.DryRun && a.plan == nil && a.committed != nil {
		a.follow(ctx, a.committed)
	}
	if a.report.Rejected == nil {
		a.report.LastSuccess = new(time.Now())
	}
}

func (a *agent) noteAttempt(result pollResult) {
	previous, attempt := a.report.LastAttempt, &status.Attempt{Time: time.Now()}
	if previous == nil {
		previous = &status.Attempt{}
	}
	a.report.LastAttempt = attempt
	a.report.Counters.Polls++
	a.report.Counters.Evaluations += uint64(result.Evaluations)
	if result.Err == nil {
		if previous.Error != "" {
			a.log.Info("the sources can be read again", "failures", previous.Failures)
		}
		return
	}
	a.report.Counters.PollFailures++
	attempt.Error, attempt.Transient, attempt.Failures = result.Err.Error(), errors.Is(result.Err, source.ErrUnavailable), previous.Failures+1
	// The words of a network error change with each local port.
	if repeated := previous.Error == attempt.Error || (previous.Transient && attempt.Transient); !repeated {
		a.log.Error("cannot read the sources; the last good state stays", "error", result.Err)
	}
}

// admit applies the candidate, unless something rejects or holds it.
func (a *agent) admit(ctx context.Context) {
	c := a.candidate
	if c == nil {
		return
	}
	if reason := a.rejectionOf(c); reason != nil {
		a.reject(c, reason)
		return
	}
	a.report.Rejected = nil
	if c.Revision.Same(a.applied.Current()) {
		if a.inForce == nil && a.plan != nil {
			// The restored plan is equal to this one, which the poller keeps anyway.
			a.follow(ctx, c.Value.HostPlan)
		}
		a.putInForce(ctx, c)
		c.Value.Shed()
		a.report.Held, a.orders.Removal, a.orders.Rollback, a.orders.Rewind = nil, nil, nil, nil
		a.noteWarnings(c.Warnings)
		a.saveOrdersQuietly()
		return
	}
	by, reason := a.obstacleTo(c)
	if by == "" {
		err := a.accept(ctx, c)
		if err == nil {
			a.putInForce(ctx, c)
			return
		}
		by, reason = status.ByDisk, err.Error()
	}
	held := &status.Held{Commit: status.CommitOf(&c.Revision), By: by, Reason: reason}
	if old := a.report.Held; old == nil || old.Commit != held.Commit || old.By != by {
		a.log.Warn("holding a commit; the last good state stays", "commit", c.Revision.Name(), "reason", reason)
	}
	a.report.Held = held
	a.saveOrdersQuietly()
}

func (a *agent) putInForce(ctx context.Context, c *candidate) {
	a.inForce = c
	if a.dataplane.EndUpgrade() && !a.config.DryRun {
		a.converge(ctx, wholeHost)
	}
}

func (a *agent) rejectionOf(c *candidate) error {
	// Only a gateway has VIPs, so they tell even if the plan is lost.
	wasGateway := (a.committed != nil && a.committed.Gateway != nil) || (a.committed == nil && len(a.dataplane.VIPs()) > 0)
	if c.Rejection == nil && c.Value.Gateway == nil && wasGateway {
		return errNoGateways
	}
	return c.Rejection
}

func isUnknownHost(reason error) bool {
	_, unknown := errors.AsType[*compile.UnknownHostError](reason)
	return unknown || errors.Is(reason, errNoGateways)
}

func (a *agent) reject(c *candidate, reason error) {
	rejection := &status.Rejection{Commit: status.CommitOf(&c.Revision), Reason: reason.Error()}
	if invalid, ok := errors.AsType[*compile.InvalidError](reason); ok {
		errs := invalid.Diagnostics.Errors()
		rejection.Diagnostics = errs[:min(len(errs), mostListed)]
	}
	if isUnknownHost(reason) && a.committed != nil {
		rejection.Reason += `; this host keeps its last good state until "vipsmith cleanup"`
	}
	a.report.Held = nil
	if old := a.report.Rejected; old != nil && old.Commit.Commit == rejection.Commit.Commit && old.Reason == rejection.Reason {
		return
	}
	a.report.Rejected = rejection
	a.report.Counters.Rejections++
	a.log.Error("rejected a commit; the last good state stays", "commit", c.Revision.Name(), "reason", rejection.Reason)
}

// obstacleTo says what holds a valid revision, if anything does.
func (a *agent) obstacleTo(c *candidate) (by, reason string) {
	if hold := a.orders.Hold; hold != nil {
		return status.ByHold, fmt.Sprintf(`this host is on hold (%s): lift it with "vipsmith resume"`, hold.Reason)
	}
	if rollback := a.orders.Rollback; rollback != nil && slices.ContainsFunc(rollback.From, isNoNews(c)) {
		return status.ByRollback, `this host was rolled back: push a commit that changes its plan, or run "vipsmith resume"`
	}
	if a.holdsRewind(c) {
		return status.ByRewind, `it is signed, but older than the applied commit, as if the server replayed it: if that is meant, run "vipsmith resume", or push a new commit`
	}
	if summary := a.guardedRemoval(c); summary != "" {
		return status.ByGuard, summary + `: if that is meant, run "vipsmith resume", or push a commit with the trailer "Allow-Removal: yes"`
	}
	return "", ""
}

// A commit that still gives a plan which was rolled back has mended nothing. And with
// any git source, only a commit is news: an edit to a local layer must not bring it back.
func isNoNews(c *candidate) func(known state.Revision) bool {
	return func(known state.Revision) bool {
		sameSources := slices.Equal(known.Commits, c.Revision.Commits) && (known.InGit() || known.Digest == c.Revision.Digest)
		return sameSources || known.Plan == c.Revision.Plan
	}
}

// holdsRewind records the revision that it holds, for "resume" to allow.
func (a *agent) holdsRewind(c *candidate) bool {
	if held := a.orders.Rewind; held != nil && slices.Equal(held.Commits, c.Revision.Commits) {
		return !held.Approved
	}
	a.orders.Rewind = nil
	var seen []state.Revision
	if current := a.applied.Current(); current != nil {
		seen = append(seen, *current)
	}
	if a.orders.Rollback != nil {
		// The others were never applied, and may not even be signed.
		seen = append(seen, a.orders.Rollback.From[0])
	}
	if slices.ContainsFunc(seen, func(r state.Revision) bool { return c.Rewinds(&r) }) {
		a.orders.Rewind = &state.Rewind{Commits: c.Revision.Commits}
	}
	return a.orders.Rewind != nil
}

// accept saves a revision before it applies it, so that after a crash in between
// the agent finishes the job.
func (a *agent) accept(ctx context.Context, c *candidate) error {
	revision, current := c.Revision, a.applied.Current()
	revision.Time, revision.Complete = time.Now(), true
	changed := current == nil || current.Plan != revision.Plan
	if changed {
		if err := a.dir.SavePlan(c.Value); err != nil {
			return err
		}
	}
	applied := a.applied.With(revision)
	if err := a.dir.Save(applied); err != nil {
		return err
	}
	a.applied, a.report.Held, a.orders.Rollback, a.orders.Removal, a.orders.Rewind = applied, nil, nil, nil, nil
	a.saveOrdersQuietly()
	a.noteWarnings(c.Warnings)
	a.log.Info("applying a commit", "commit", revision.Name(), "subject", revision.Subject, "changes_this_host", changed)
	if changed {
		a.follow(ctx, c.Value.HostPlan)
	}
	return nil
}

func (a *agent) noteWarnings(warnings topology.Diagnostics) {
	var lines []string
	for _, d := range warnings[:min(len(warnings), mostListed)] {
		lines = append(lines, d.Position.String()+": "+d.Message)
	}
	logNews(&a.notices.documents, lines, func(line string) { a.log.Warn("the documents have a warning", "warning", line) })
}

// restore applies the last good state, before anything is fetched.
func (a *agent) restore(ctx context.Context) {
	defer a.publish()
	a.expireHold()
	a.expireDrains()
	// A dry run of the new plan should not be mixed with one of the old.
	if plan := a.committed; plan != nil && !a.config.DryRun {
		a.log.Info("restoring the last good state", "commit", a.applied.Current().Name())
		a.follow(ctx, plan)
	} else if _, err := a.dataplane.Read(ctx); err != nil {
		a.report.Failures = []string{err.Error()}
	}
}

// follow makes a plan the one in force.
func (a *agent) follow(ctx context.Context, plan *render.HostPlan) {
	hadRouters := a.plan != nil && len(a.plan.Routers) > 0
	previous := a.plan
	a.committed = plan
	a.hideStatusOnVIPs(ctx, plan)
	a.layPods()
	a.followRenames(previous)
	a.converge(ctx, wholeHost)
	if a.config.DryRun && len(plan.Routers) > 0 {
		a.log.Info("a dry run takes no part in VRRP", "routers", len(plan.Routers))
	}
	// A router that is leaving may take a VIP with it that has just become static.
	if hadRouters && len(plan.Addresses) > 0 {
		a.progress.recheckAt = time.Now().Add(tick)
	}
}
