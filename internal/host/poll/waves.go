package poll

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/vipsmith/vipsmith/internal/source"
)

// Waves make a poller follow the branch of its host's wave.
type Waves[T any] struct {
	// Applied returns the first source's commit that is in force, and the wave that it gives. Both may be empty.
	Applied func() (commit, wave string)
	Of      func(T) string
}

// A walk looks for the commit that a host is due. It takes one from a wave's branch only if
// that commit leaves the host in that wave, and otherwise looks at the branch of the wave that it names.
// So a host that changes waves gets the commit once both have it, and never swings between two.
type walk[T any] struct {
	*Poller[T]
	result  Result[T]
	asked   bool
	applied string
	// visited holds the waves so far. The empty one is the source's own branch.
	visited []string
	// oldest is the earliest of their commits.
	oldest string
	// isGoingBack says that the first of them is behind the applied one.
	isGoingBack bool
}

// fetch returns the snapshots to compile.
func (w *walk[T]) fetch(ctx context.Context) ([]source.Snapshot, error) {
	if w.options.Waves == nil {
		return w.visit(ctx, "")
	}
	var wave string
	w.applied, wave = w.options.Waves.Applied()
	snapshots, err := w.from(ctx, wave)
	missing, isMissing := errors.AsType[*source.MissingWaveError](err)
	switch {
	case !isMissing:
	case wave == "" && !missing.HasOthers:
		// No rollout has begun yet, so this is the commit that brings the waves.
		return w.visit(ctx, "")
	case len(w.visited) == 1:
		// The wave may have been renamed or removed, and its branch deleted, while this host was away.
		w.visited = nil
		if snapshots, err := w.from(ctx, ""); err == nil {
			if _, isValid := w.waves[snapshots[0].Commit]; isValid {
				return snapshots, nil
			}
		}
	}
	return snapshots, err
}

func (w *walk[T]) visit(ctx context.Context, wave string) ([]source.Snapshot, error) {
	w.visited = append(w.visited, wave)
	snapshots, err := w.sources.FetchWave(ctx, wave)
	if err == nil {
		w.result.Branch = snapshots[0].WaveBranch(wave)
		w.result.Rewritten = w.result.Rewritten || slices.ContainsFunc(snapshots, func(s source.Snapshot) bool { return s.Rewritten })
	}
	return snapshots, err
}

func (w *walk[T]) from(ctx context.Context, wave string) ([]source.Snapshot, error) {
	for !slices.Contains(w.visited, wave) {
		snapshots, err := w.visit(ctx, wave)
		if err != nil {
			return nil, err
		}
		tip := snapshots[0]
		if w.oldest != "" && tip.IsBehind(w.applied) && !w.isGoingBack {
			break
		}
		next, err := w.waveAt(ctx, snapshots)
		if err != nil || next == wave || tip.WaveBranch(next) == "" {
			return snapshots, err
		}
		if w.oldest == "" {
			w.isGoingBack = tip.IsBehind(w.applied)
		}
		if wave = next; w.oldest == "" || tip.IsBehind(w.oldest) {
			w.oldest = tip.Commit
		}
	}
	// The wave that the host joins has yet to come this far.
	return w.sources.FetchAt(ctx, cmp.Or(w.applied, w.oldest))
}

// waveAt remembers its answers, so that a host between two waves does not compile both on each poll.
// Only the first source has a say in the wave, and a commit that is rejected gives none.
func (w *walk[T]) waveAt(ctx context.Context, snapshots []source.Snapshot) (string, error) {
	const maxRemembered = 16
	commit := snapshots[0].Commit
	if wave, isKnown := w.waves[commit]; isKnown || commit == "" {
		return wave, nil
	}
	c, err := w.compile(ctx, snapshots, w.asked)
	w.asked = false // one retry is enough for a poll
	if err != nil || c.Rejection != nil {
		return "", err
	}
	if len(w.waves) >= maxRemembered {
		clear(w.waves)
	}
	w.waves[commit] = w.options.Waves.Of(c.Value)
	return w.waves[commit], nil
}
