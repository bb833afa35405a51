package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/topology"
)

// poller fetches and compiles, apart from the loop, so that neither a server
// that hangs nor a slow evaluation delays a health change or a repair.
type poller struct {
	config   Config
	sources  *source.Set
	compiler *compile.Compiler
	// last is the latest revision that was compiled.
	last *candidate
	// wake carries a channel to close once a poll that started later is considered.
	wake chan chan struct{}
	// busySince is nil between polls.
	busySince atomic.Pointer[time.Time]
}

// candidate is a revision with what came of compiling it. It never changes.
type candidate struct {
	revision  state.Revision
	snapshots []source.Snapshot
	// Either plan or rejection is set.
	plan      *state.Plan
	warnings  topology.Diagnostics
	rejection error
	compiled  time.Time
}

// pollResult has either a candidate, or the error that kept the sources from being read.
type pollResult struct {
	candidate   *candidate
	err         error
	rewritten   bool
	evaluations int
}

func newPoller(config Config) (*poller, error) {
	sources, err := source.Open(config.Sources, config.Git)
	if err != nil {
		return nil, err
	}
	compiler := compile.New(sandbox.Limits{Timeout: config.EvalTimeout, Memory: config.EvalMemory})
	return &poller{config: config, sources: sources, compiler: compiler, wake: make(chan chan struct{})}, nil
}

func (p *poller) close() { _ = p.sources.Close() } // at worst a temporary cache stays

func (p *poller) run(ctx context.Context, offer func(context.Context, pollResult)) {
	var waiting chan struct{}
	for failures, asked := 0, false; ; {
		p.busySince.Store(new(time.Now()))
		result := p.poll(ctx, asked)
		p.busySince.Store(nil)
		if ctx.Err() != nil {
			return
		}
		if offer(ctx, result); waiting != nil {
			close(waiting)
		}
		if failures++; result.err == nil {
			failures = 0
		}
		waiting, asked = nil, true
		select {
		case <-ctx.Done():
			return
		case waiting = <-p.wake:
		case <-p.config.Poll:
		case <-time.After(pause(p.config.Interval, failures, rand.Float64())):
			asked = false
		}
	}
}

// pause doubles with each failure, up to a limit that keeps recovery prompt. The
// jitter, from 0 to 1, spreads a fleet that started together.
func pause(interval time.Duration, failures int, jitter float64) time.Duration {
	const mostDoublings, longest = 3, 5 * time.Minute
	backedOff := min(interval<<min(failures, mostDoublings), max(interval, longest))
	return time.Duration(float64(backedOff) * (0.9 + 0.2*jitter))
}

// now polls at once, and returns when the loop has considered the result.
func (p *poller) now(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case p.wake <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *poller) poll(ctx context.Context, asked bool) pollResult {
	snapshots, err := p.sources.Fetch(ctx)
	if untrusted, ok := errors.AsType[*source.UntrustedError](err); ok {
		revision := state.Revision{Commit: untrusted.Commit, Commits: []string{untrusted.Commit}, Time: time.Now()}
		return pollResult{candidate: &candidate{revision: revision, rejection: err}}
	} else if err != nil {
		return pollResult{err: err}
	}
	result := pollResult{rewritten: slices.ContainsFunc(snapshots, func(s source.Snapshot) bool { return s.Rewritten })}
	before := p.compiler.Evaluations()
	if result.candidate, result.err = p.compile(ctx, snapshots, asked); result.err == nil {
		p.last = result.candidate
	}
	result.evaluations = p.compiler.Evaluations() - before
	return result
}

func (p *poller) compile(ctx context.Context, snapshots []source.Snapshot, asked bool) (*candidate, error) {
	revision := state.Revision{Commit: snapshots[0].Commit, Subject: snapshots[0].Subject, Time: time.Now()}
	for _, snapshot := range snapshots {
		revision.Commits = append(revision.Commits, snapshot.Commit)
	}
	reusable := p.last != nil && !p.last.deservesRetry(asked)
	if allGit := !slices.Contains(revision.Commits, ""); reusable && allGit && slices.Equal(revision.Commits, p.last.revision.Commits) {
		return p.last.at(revision, snapshots), nil
	}
	sources, err := compile.ReadHost(snapshots, p.config.Host)
	if err != nil {
		return nil, err
	}
	if revision.Digest = sources.Digest(); reusable && revision.Digest == p.last.revision.Digest {
		return p.last.at(revision, snapshots), nil
	}

	c := &candidate{revision: revision, snapshots: snapshots, compiled: time.Now()}
	plan, warnings, err := p.compiler.Host(ctx, sources, p.config.Host)
	_, invalid := errors.AsType[*compile.InvalidError](err)
	if _, unknown := errors.AsType[*compile.UnknownHostError](err); invalid || unknown {
		c.rejection = err
		return c, nil
	} else if err != nil {
		return nil, err
	}
	c.plan, err = state.Seal(plan)
	c.revision.Plan, c.warnings = c.plan.Hash, warnings
	return c, err
}

// at returns the same outcome for a revision with the same documents.
func (c *candidate) at(revision state.Revision, snapshots []source.Snapshot) *candidate {
	next := *c
	next.snapshots = snapshots
	if !slices.Equal(revision.Commits, c.revision.Commits) {
		next.revision = revision
		next.revision.Digest, next.revision.Plan = c.revision.Digest, c.revision.Plan
	}
	return &next
}

// An evaluation may have run out of time only because the host was busy. Trying
// it on every poll would keep the host so.
func (c *candidate) deservesRetry(asked bool) bool {
	const patience = 10 * time.Minute
	invalid, ok := errors.AsType[*compile.InvalidError](c.rejection)
	return ok && invalid.OverLimit && (asked || time.Since(c.compiled) > patience)
}

// longestPoll is more than any poll takes that keeps to its time limits.
func (p *poller) longestPoll() time.Duration {
	return 2*time.Duration(len(p.config.Sources))*p.config.Git.Timeout + 12*p.config.EvalTimeout + stuckAfter
}
