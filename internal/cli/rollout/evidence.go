package rollout

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/fleet"
)

// A stage is where a gateway stands with the commit.
type stage int

const (
	done stage = iota
	waiting
	failed
	// skipped is for what is not the commit's doing, and need not pass by itself.
	skipped
	// deferred is for a gateway that the commit takes out of a wave which is still to come.
	deferred
)

type vipKey struct {
	pool    string
	address netip.Addr
}

// evidence tells what the commit has done from what was so before it.
type evidence struct {
	// wasSilent and wasUnconverged hold gateways, as they were before their wave.
	wasSilent, wasUnconverged map[string]bool
	hadNoMaster               map[vipKey]bool
	// lostSince holds the VIPs that have no single master now.
	lostSince map[vipKey]time.Time
}

func newEvidence() *evidence {
	return &evidence{map[string]bool{}, map[string]bool{}, map[vipKey]bool{}, map[vipKey]time.Time{}}
}

// noteBefore records what is already amiss as a wave begins. Where an earlier run was cut
// short in that wave, the commit may be the cause, so only silence is excused.
func (e *evidence) noteBefore(report *fleet.Report, members map[string]bool, isResumed bool) {
	for _, g := range report.Gateways {
		if members[g.Name] {
			e.wasSilent[g.Name], e.wasUnconverged[g.Name] = g.Summary == nil, g.Summary != nil && !g.Summary.Converged && !isResumed
		}
	}
	for _, vip := range report.VIPs {
		if key := (vipKey{vip.Pool, vip.Address}); vip.State != fleet.OneMaster && !isResumed && e.lostSince[key].IsZero() {
			e.hadNoMaster[key] = true
		}
	}
}

// stageOf also says why. Its ahead holds the branches that this rollout has moved (false), or has yet to (true).
func (e *evidence) stageOf(g fleet.Gateway, ahead map[string]bool) (stage, string) {
	s := g.Summary
	switch {
	case s == nil && e.wasSilent[g.Name]:
		return skipped, g.Error
	case s == nil || s.Rollout == nil:
		return waiting, cmp.Or(g.Error, "it says nothing of the commit")
	case s.Rollout.NoGit:
		return skipped, "its sources are directories"
	}
	branch := cmp.Or(s.LastAttempt, &model.Attempt{}).Branch
	isAhead, isKnown := ahead[branch]
	// On a wave's branch, a descendant is left over from a rollout that went back, whether it is applied or refused.
	switch refused := refusedBy(s); {
	case s.Rollout.Exact || (s.Rollout.Applied && branch == ""):
		return e.stageAfterApplying(g)
	case s.Hold != nil:
		return skipped, "it is on hold: " + s.Hold.Reason
	case s.Trial != nil:
		return waiting, "on trial"
	case refused == s.Rollout.Commit || (refused != "" && branch == "" && s.Rollout.Fetched):
		return failed, g.Explain(status.CommitRejected, status.CommitHeld)
	case isAhead:
		return deferred, "it still follows " + branch
	case branch != "" && !isKnown:
		return skipped, "it follows " + branch
	}
	return waiting, cmp.Or(g.Explain(status.SourceUnreadable, status.CommitHeld), "it does not have the commit yet")
}

// refusedBy returns the commit that a gateway keeps out, if any. A slow disk is no verdict.
func refusedBy(s *status.Summary) string {
	switch {
	case s.Rejected != nil:
		return s.Rejected.Commit.Commit
	case s.Held != nil && s.Held.By != model.ByDisk:
		return s.Held.Commit.Commit
	}
	return ""
}

func (e *evidence) stageAfterApplying(g fleet.Gateway) (stage, string) {
	s := g.Summary
	if stop, isNew := g.LatestStop(); isNew {
		return failed, fmt.Sprintf("service %s served, and has stopped: %s", stop.Subject, stop.Message)
	}
	if !s.Converged && !s.DryRun && !e.wasUnconverged[g.Name] {
		return waiting, cmp.Or(g.Explain(status.NotConverged, status.RouterFault), "it has not converged")
	}
	return done, ""
}

// stageOfVIP allows a failover the time that it takes.
func (e *evidence) stageOfVIP(vip fleet.VIP, now time.Time, failover time.Duration) stage {
	key := vipKey{vip.Pool, vip.Address}
	if e.hadNoMaster[key] || (vip.State != fleet.NoMaster && vip.State != fleet.SeveralMasters) {
		delete(e.lostSince, key)
		return done
	}
	e.lostSince[key] = cmp.Or(e.lostSince[key], now)
	if now.Sub(e.lostSince[key]) < failover {
		return waiting
	}
	return failed
}
