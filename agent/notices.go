package agent

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/status"
)

// mostListed bounds each list in the log and the status.
const mostListed = 100

// notices holds the standing warnings, by origin. Each is logged when it
// appears, so that the log is quiet while nothing changes.
type notices struct {
	damage, documents, host, runtime, orders, pods, access []string
	// dryRun is what a dry run last printed.
	dryRun, dryRunRules []string
}

func (n notices) all() []string {
	return append([]string{}, slices.Concat(n.damage, n.runtime, n.orders, n.host, n.documents, n.pods, n.access)...)
}

func logNews(known *[]string, current []string, log func(line string)) {
	old := make(map[string]bool, len(*known))
	for _, line := range *known {
		old[line] = true
	}
	for _, line := range current {
		if !old[line] {
			log(line)
		}
	}
	*known = current
}

func (a *agent) noteSave(known *[]string, err error) {
	var lines []string
	if err != nil {
		lines = []string{err.Error()}
	}
	logNews(known, lines, func(line string) { a.log.Error("the state directory is out of date", "error", line) })
}

func texts[T any](items []T) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = fmt.Sprint(item)
	}
	return lines
}

func (a *agent) noteChanges(report *dataplane.Report, started time.Time) {
	for _, setting := range report.Settings {
		a.log.Info("changed a sysctl", "change", setting)
	}
	for _, change := range report.Safeguards {
		a.log.Info("changed its packet rules", "change", change)
	}
	if len(report.Changes) == 0 {
		return
	}
	took, level := time.Since(started), slog.LevelInfo
	a.applyTime.Observe(took.Seconds())
	a.report.Counters.Writes += uint64(len(report.Changes))
	if len(report.Changes) > mostListed {
		a.log.Info("changed the kernel", "operations", len(report.Changes), "took", took.Round(time.Millisecond))
		level = slog.LevelDebug
	}
	if a.log.Enabled(context.Background(), level) {
		for _, change := range report.Changes {
			a.log.Log(context.Background(), level, "changed the kernel", "operation", change.String())
		}
	}
}

func (a *agent) noteDrift(drift []fmt.Stringer) {
	if len(drift) == 0 {
		return
	}
	a.report.Counters.Drift += uint64(len(drift))
	a.report.Drift = &status.Drift{Time: time.Now(), Count: len(drift), Operations: texts(drift[:min(len(drift), mostListed)])}
	a.log.Warn("found drift: something else changed what this agent manages", "differences", len(drift), "first", drift[0].String())
}

// printDryRun prints each operation once, for as long as it stays due.
func (a *agent) printDryRun(due []fmt.Stringer) {
	var news uint64
	logNews(&a.notices.dryRun, texts(due), func(line string) {
		fmt.Fprintln(a.config.Output, line)
		news++
	})
	if news > 0 {
		a.report.Counters.Drift += news
		a.log.Warn("found drift, and leaving it in a dry run", "differences", len(due))
	}
	if a.report.Drift = nil; len(due) > 0 {
		a.report.Drift = &status.Drift{Time: time.Now(), Count: len(due), Operations: a.notices.dryRun[:min(len(due), mostListed)]}
	}
}

// noteReport keeps what failed, and plans the next attempt.
func (a *agent) noteReport(ctx context.Context, report *dataplane.Report, d depth) {
	if ctx.Err() != nil {
		return
	}
	p, failures := &a.progress, texts(report.Failures)
	if p.tableFailures = failures; d != tableOnly {
		p.hostFailures, p.tableFailures = failures, nil
		logNews(&a.notices.host, report.Warnings, func(line string) { a.log.Warn("the host needs attention", "warning", line) })
	}
	a.report.Counters.Failures += uint64(len(failures))
	all := slices.Concat(p.hostFailures, slices.DeleteFunc(slices.Clone(p.tableFailures), func(f string) bool { return slices.Contains(p.hostFailures, f) }))
	if len(all) == 0 && len(a.report.Failures) > 0 {
		a.log.Info("the host has converged again")
	}
	logNews(&a.report.Failures, all, func(line string) { a.log.Error("cannot converge", "error", line) })
	a.report.Converged = len(all) == 0 && len(a.notices.dryRun) == 0

	switch {
	case len(all) == 0:
		p.retries, p.retryAt = 0, time.Time{}
	case d != tableOnly || p.retryAt.IsZero():
		p.retryAt = time.Now().Add(min(time.Second<<min(p.retries, 10), a.config.Resync))
		p.retries++
	}
}
