package agent

import (
	"github.com/vipsmith/vipsmith/internal/guard"
	"github.com/vipsmith/vipsmith/internal/state"
)

// present is the last good plan or, if that is lost, what we own in the kernel.
func (a *agent) present() guard.Inventory {
	if a.committed != nil {
		return guard.OfPlan(a.committed)
	}
	return guard.OfTable(a.dataplane.Table(), a.dataplane.Owns, a.dataplane.VIPs())
}

// guardedRemoval describes the removal for which a candidate must be held, if any.
func (a *agent) guardedRemoval(c *candidate) string {
	current := a.applied.Current()
	if current != nil && current.Plan == c.Revision.Plan {
		return ""
	}
	held := a.orders.Removal
	if held == nil || held.Plan != c.Revision.Plan || !a.progress.guarded.Same(&c.Revision) {
		summary := a.present().ExcessiveRemoval(c.Value.HostPlan, *a.config.MaxRemoval)
		if summary == "" || a.trailerAllows(c, current) {
			return ""
		}
		held = &state.Removal{Plan: c.Revision.Plan, Summary: summary, Approved: held != nil && held.Plan == c.Revision.Plan && held.Approved}
		a.orders.Removal, a.progress.guarded = held, &c.Revision
	}
	if held.Approved {
		return ""
	}
	return held.Summary
}

func (a *agent) trailerAllows(c *candidate, applied *state.Revision) bool {
	if applied == nil || len(applied.Commits) != len(c.Snapshots) {
		return false
	}
	for i, snapshot := range c.Snapshots {
		allowed, err := snapshot.AllowsRemoval(applied.Commits[i])
		if err != nil {
			a.log.Warn("cannot look for an Allow-Removal trailer", "source", snapshot.Name, "error", err)
		}
		if allowed {
			return true
		}
	}
	return false
}
