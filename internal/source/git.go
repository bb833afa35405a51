package source

import (
	"context"

	"github.com/vipsmith/vipsmith/gitsync"
)

type gitSource struct {
	repository *gitsync.Repository
	// rewritten outlasts a fetch that another source of the set spoils.
	rewritten bool
}

func (g *gitSource) String() string { return g.repository.String() }
func (g *gitSource) delivered()     { g.rewritten = false }
func (g *gitSource) close() error   { return g.repository.Close() }

func (g *gitSource) fetch(ctx context.Context) (Snapshot, error) { return g.fetchWave(ctx, "") }

func (g *gitSource) fetchWave(ctx context.Context, wave string) (Snapshot, error) {
	commit, err := g.repository.FetchWave(ctx, wave)
	if err != nil {
		return Snapshot{}, err
	}
	g.rewritten = g.rewritten || commit.Rewritten
	snapshot := fromGit(g.String(), commit)
	snapshot.Rewritten = g.rewritten
	return snapshot, nil
}

func (g *gitSource) base(ctx context.Context, revision string) (Snapshot, error) {
	commit, err := g.repository.FetchAt(ctx, revision)
	if err != nil {
		return Snapshot{}, err
	}
	return fromGit(g.String(), commit), nil
}
