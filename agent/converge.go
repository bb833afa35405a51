package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

// depth is how much of the host one convergence looks at.
type depth int

const (
	// tableOnly follows health and drains. It trusts the table as last read.
	tableOnly depth = iota
	// wholeHost adds what depends on the plan alone: addresses, sysctls and sync.
	wholeHost
	// afterReading first reads the table, which costs more than loading it.
	afterReading
)

// progress is what one convergence leaves for the next.
type progress struct {
	planIsNew bool
	// wasRead says that the table has been read, and has not failed to be since.
	wasRead bool
	// unanswered says that some check has yet to give its first answer.
	unanswered bool

	// Failures are those of the last apply of each depth, since one that is
	// tableOnly says nothing of the rest.
	tableFailures, hostFailures []string
	retries                     int
	retryAt, recheckAt          time.Time

	unsavedRuntime bool
	runtimeSaved   time.Time
	// guarded is the revision for which the removal guard last counted.
	guarded *state.Revision
}

// converge makes the host hold what it should right now.
func (a *agent) converge(ctx context.Context, d depth) {
	if a.plan == nil {
		if d == afterReading {
			_, _ = a.dataplane.Read(ctx) // only for the list of foreign services
		}
		return
	}
	started, settled := time.Now(), a.report.Converged && !a.progress.planIsNew
	var drift []fmt.Stringer
	if d == afterReading || !a.progress.wasRead || (a.progress.planIsNew && a.namesNewServices()) {
		operations, err := a.dataplane.Read(ctx)
		if a.progress.wasRead = err == nil; err != nil {
			// With no table to compare with, every service would look missing.
			a.noteReport(ctx, &dataplane.Report{Failures: []error{err}}, wholeHost)
			return
		}
		for _, operation := range operations {
			drift = append(drift, operation)
		}
		const largeTable = 500
		if d = max(d, wholeHost); len(a.plan.Services) >= largeTable {
			a.heap.noteGarbage()
		}
	}
	if a.progress.planIsNew || a.checks == nil {
		a.watch()
	}
	a.progress.planIsNew = false

	report := a.apply(ctx, d)
	if ctx.Err() != nil {
		return
	}
	if d == afterReading && settled {
		drift = append(drift, slices.DeleteFunc(slices.Clone(report.Changes), isTableOperation)...)
	}
	if a.config.DryRun {
		a.printDryRun(report.Changes)
		logNews(&a.notices.dryRunRules, report.Safeguards, func(line string) { a.log.Info("would change its packet rules", "change", line) })
	} else {
		a.noteDrift(drift)
		a.noteChanges(report, started)
		report.Failures = append(report.Failures, a.announce(report)...)
	}
	a.noteReport(ctx, report, d)
	// Health can wait a moment, since the kernel's weights vouch for it. A deadline cannot.
	if a.progress.unsavedRuntime = true; a.memory.RemovedSince(started) {
		a.saveRuntime()
	}
}

func isTableOperation(change fmt.Stringer) bool {
	_, is := change.(*reconcile.Operation)
	return is
}

// A service that is new to us may exist already, and is then adopted as it is.
func (a *agent) namesNewServices() bool {
	return slices.ContainsFunc(a.plan.Services, func(s render.Service) bool { return !a.dataplane.Owns(s.Frontend) })
}

func (a *agent) watch() {
	history := serving.History{Checks: a.checks, Statuses: a.savedHealth, Current: a.dataplane.Table()}
	if a.checks != nil {
		history.Statuses = a.monitor.Snapshot()
	}
	var watches []health.Watch
	a.checks, watches = serving.NewChecks(a.plan, history)
	if a.savedHealth = nil; !a.config.DryRun {
		a.monitor.Watch(watches)
	}
}

// apply goes round again while one round gives the next something to do: a
// removed backend that turns out to have no connections, or a stale table.
func (a *agent) apply(ctx context.Context, d depth) *dataplane.Report {
	if a.config.DryRun {
		return a.dataplane.Apply(ctx, a.plan, a.plan.Table(), true)
	}
	const mostRounds = 4
	report := &dataplane.Report{}
	for round, retried := 0, false; round < mostRounds && ctx.Err() == nil; round++ {
		before := a.dataplane.Table()
		this := a.dataplane.Apply(ctx, a.plan, a.desiredTable(), d != tableOnly)
		this.Changes, this.Settings = append(report.Changes, this.Changes...), append(report.Settings, this.Settings...)
		this.Safeguards = append(report.Safeguards, this.Safeguards...)
		report = this
		again := a.observeDepartures(ctx) || (len(report.Failures) == 0 && serving.MayEndWorkaround(before, a.dataplane.Table()))
		if !again && (!report.Stale || retried) {
			break
		}
		retried = retried || report.Stale
	}
	return report
}

func (a *agent) desiredTable() render.Table {
	now, statuses := time.Now(), serving.Statuses(a.monitor.Snapshot())
	a.progress.unanswered = !a.checks.AllAnswered(statuses, now)
	return a.memory.Table(serving.Input{
		Now: now, Plan: a.plan, Current: a.dataplane.Table(), Drains: a.orders.Drains, Incomplete: a.awaitsPods,
		Health: func(backend *render.Backend) health.State { return a.checks.StateOf(backend, statuses, now) },
	})
}

// observeDepartures reports whether a draining destination can now be deleted.
func (a *agent) observeDepartures(ctx context.Context) bool {
	watched := a.memory.Watched()
	if len(watched) == 0 || a.config.DryRun {
		return false
	}
	traffic, err := a.dataplane.Traffic(ctx, watched)
	if err != nil {
		// The deadline still ends the drain, at the next convergence.
		a.log.Debug("cannot watch a drain", "error", err)
		return false
	}
	return a.memory.Observe(time.Now(), traffic)
}

func (a *agent) announce(report *dataplane.Report) []error {
	if err := a.failover.apply(a.plan, a.orders.HandedOver, a.readiness(report), a.lacksPods); err != nil {
		return []error{err}
	}
	return nil
}

// tend does what only the passing of time calls for.
func (a *agent) tend(ctx context.Context) {
	if a.expireHold() {
		a.admit(ctx)
	}
	now, drainsEnded := time.Now(), a.expireDrains()
	switch {
	case isDue(a.progress.retryAt) || a.dataplane.RulesDrifted(ctx):
		a.converge(ctx, afterReading)
	case isDue(a.progress.recheckAt):
		a.progress.recheckAt = time.Time{}
		a.converge(ctx, wholeHost)
	case a.observeDepartures(ctx) || drainsEnded || a.overdueCheck(now) || a.memory.Due(now) || (a.failover.gainedVIPs() && a.dataplane.RecheckFlows()):
		a.converge(ctx, tableOnly)
	}
	if a.progress.unsavedRuntime && now.Sub(a.progress.runtimeSaved) >= 2*tick {
		a.saveRuntime()
	}
	a.heap.tidy()
}

func isDue(deadline time.Time) bool {
	return !deadline.IsZero() && !time.Now().Before(deadline)
}

// The monitor signals answers, but not that one is overdue.
func (a *agent) overdueCheck(now time.Time) bool {
	return a.progress.unanswered && a.plan != nil && a.checks.AllAnswered(a.monitor.Snapshot(), now)
}
