// Package rollout takes a commit through a fleet's waves, and back if it does harm.
// The waves' branches are its only state, so it can be killed and run again.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/gitsync"
	"github.com/vipsmith/vipsmith/internal/status/fleet"
	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/topology"
)

// Options say what to roll out, and how far.
type Options struct {
	// Repository is the one that the agents read.
	Repository *gitsync.Repository
	// Commit is a full hash, and Survey has its roster. A gateway that is not asked still gets it.
	Commit string
	Survey fleet.Survey
	// HasWaves tells that of another commit.
	HasWaves func(commit string) bool

	// To names the wave to end with, unless it is empty.
	To string
	// All moves the branches at once, and DryRun only lists them.
	All, DryRun bool
	// Timeout bounds the wait for each wave, apart from its soak.
	Timeout time.Duration
	Out     io.Writer
}

type rollout struct {
	Options
	waves    []wave
	branches *branches
	evidence *evidence
	// reached holds the gateways of the waves so far.
	reached map[string]bool
	// ahead holds the name of each branch, and whether it is still to be moved.
	ahead map[string]bool
	last  round
}

type wave struct {
	topology.Wave
	members map[string]bool
	// moves names the waves whose branches move with this one.
	moves []string
}

// Run prints its progress. It fails unless the commit has passed each wave that it was to reach.
func Run(ctx context.Context, options Options) error {
	r := &rollout{Options: options, reached: map[string]bool{}, ahead: map[string]bool{}}
	err := r.run(ctx)
	switch _, hasFailed := errors.AsType[failure](err); {
	case errors.Is(err, errPassed):
		r.sayf("%s than %.12s", err, r.Commit)
		return nil
	case hasFailed:
		return errors.Join(err, r.goBack(ctx))
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w: the branches stay as they are; run this again to go on", context.Cause(ctx))
	}
	return err
}

func (r *rollout) run(ctx context.Context) (err error) {
	if r.branches, err = openBranches(ctx, r.Repository, r.Commit); err != nil {
		return err
	}
	r.findWaves()
	due, err := r.dueWaves()
	switch {
	case err != nil:
		return err
	case r.DryRun:
		return r.list(due)
	case r.All:
		return r.advance(ctx, movesOf(due))
	}
	if err := r.checkSelectors(due); err != nil {
		return err
	}
	if err := r.markStart(ctx); err != nil {
		return err
	}
	everywhere := r.branches.at[topology.LastWave]
	r.evidence = newEvidence(func(commit string) bool {
		return commit != r.Commit && (everywhere == "" || commit == everywhere || r.branches.precedes(commit, everywhere))
	})
	for i, w := range due {
		if err := r.pass(ctx, w, r.waves[i+1:]); err != nil {
			return err
		}
	}
	r.sayf("commit %.12s has passed %d of %s, on %s", r.Commit, len(due), prose.Count(len(r.waves), "wave"), prose.Count(len(r.last[done][""]), "gateway"))
	for _, at := range []stage{skipped, deferred} {
		if r.last[at] != nil {
			r.sayf("not confirmed on %s", r.last.describe(at))
		}
	}
	return nil
}

// findWaves also moves the branches of waves that the commit no longer has, and with the first:
// their gateways learn of their new waves that way, and then wait for those.
func (r *rollout) findWaves() {
	retired := maps.Clone(r.branches.at)
	for _, defined := range r.Survey.Roster.Waves {
		r.waves = append(r.waves, wave{Wave: defined, moves: []string{defined.Name}})
		delete(retired, defined.Name)
	}
	if r.waves == nil {
		r.waves = []wave{{Wave: topology.Wave{Name: topology.LastWave}}}
	}
	r.waves[0].moves = append(slices.Sorted(maps.Keys(retired)), r.waves[0].moves...)
	for i := range r.waves {
		w := &r.waves[i]
		w.members = map[string]bool{}
		for _, g := range r.Survey.Asked {
			if g.Wave == w.Name || g.Wave == "" {
				w.members[g.Name] = true
			}
		}
		for _, name := range w.moves {
			r.ahead[r.branches.name(name)] = true
		}
	}
}

func (r *rollout) dueWaves() ([]wave, error) {
	var names []string
	for i, w := range r.waves {
		if names = append(names, w.Name); w.Name == r.To {
			return r.waves[:i+1], nil
		}
	}
	if r.To != "" {
		return nil, fmt.Errorf("--to: commit %.12s has no wave %q: use one of %s", r.Commit, r.To, strings.Join(names, ", "))
	}
	return r.waves, nil
}

// checkSelectors keeps a typo from taking a commit past its canaries.
func (r *rollout) checkSelectors(waves []wave) error {
	for _, w := range waves {
		if w.Name != topology.LastWave && !slices.ContainsFunc(r.Survey.Roster.Gateways, func(g *topology.Gateway) bool { return g.Wave == w.Name }) {
			return fmt.Errorf("wave %s has no gateway, so nothing would try the commit there: mend its gatewaySelector, or remove it", w.Name)
		}
	}
	return nil
}

func movesOf(waves []wave) (moves []string) {
	for _, w := range waves {
		moves = append(moves, w.moves...)
	}
	return moves
}

// markStart gives the first rollout somewhere to go back to: the commit at which the gateways await their branches.
func (r *rollout) markStart(ctx context.Context) error {
	if len(r.branches.at) > 0 || r.Survey.Roster.Waves == nil {
		return nil
	}
	var newest string
	for _, g := range r.Survey.Take(ctx, "").Gateways {
		if s := g.Summary; s != nil && s.Applied != nil && (newest == "" || r.branches.precedes(newest, s.Applied.Commit)) {
			newest = s.Applied.Commit
		}
	}
	if !r.branches.precedes(newest, r.Commit) || !r.HasWaves(newest) {
		return nil
	}
	return r.branches.move(ctx, map[string]string{topology.LastWave: newest})
}

func (r *rollout) pass(ctx context.Context, w wave, later []wave) error {
	maps.Copy(r.reached, w.members)
	for _, name := range w.moves {
		r.ahead[r.branches.name(name)] = false
	}
	hasPassed := r.branches.hasCommit(w.Name) && slices.ContainsFunc(movesOf(later), r.branches.hasCommit)
	if hasPassed {
		w.Soak = 0
	}
	before := r.ask(ctx)
	r.evidence.noteBefore(before, w.members)
	r.noteWayBack(before, w)
	if err := r.judge(before).checkWitness(w); err != nil {
		return err
	}
	if err := r.advance(ctx, w.moves); err != nil {
		return err
	}
	err := r.watch(ctx, w)
	if _, hasFailed := errors.AsType[failure](err); hasFailed {
		return fmt.Errorf("commit %.12s failed in wave %s: %w", r.Commit, w.Name, err)
	}
	switch {
	case err != nil:
	case r.last.has(done, w.members):
		r.sayf("%s: passed", w.Name)
	default:
		r.sayf("%s: passed untried, since no gateway that is asked follows its branch yet", w.Name)
	}
	return err
}

func (r *rollout) advance(ctx context.Context, waves []string) error {
	if err := r.branches.advance(ctx, waves); err != nil {
		return err
	}
	for _, wave := range waves {
		r.sayf("%s: %s is at %.12s", wave, r.branches.name(wave), r.Commit)
	}
	return nil
}

func (r *rollout) sayf(format string, args ...any) {
	fmt.Fprintf(r.Out, format+"\n", args...)
}
