package source

import (
	"context"

	"github.com/vipsmith/vipsmith/gitsync"
)

// A MissingWaveError names a wave's branch that does not exist.
type MissingWaveError = gitsync.MissingWaveError

// FetchWave is Fetch, with the first source at a wave's branch, if it follows a branch and a wave is named.
func (s *Set) FetchWave(ctx context.Context, wave string) ([]Snapshot, error) {
	return s.fetch(ctx, func(first *gitSource) (Snapshot, error) { return first.fetchWave(ctx, wave) })
}

// FetchAt is Fetch, with the first source at a commit, if it is a git URL.
func (s *Set) FetchAt(ctx context.Context, commit string) ([]Snapshot, error) {
	return s.fetch(ctx, func(first *gitSource) (Snapshot, error) { return first.base(ctx, commit) })
}

// WaveBranch names the branch of a wave. It is empty for no wave, and where the source follows no branch.
func (s Snapshot) WaveBranch(wave string) string {
	if wave == "" || s.git == nil || s.git.Branch == "" {
		return ""
	}
	return gitsync.WaveBranch(s.git.Branch, wave)
}

// IsBehind reports whether this commit is known to be an ancestor of another.
func (s Snapshot) IsBehind(commit string) bool {
	precedes, _ := s.Precedes(s.Commit, commit)
	return precedes && s.Commit != commit
}

// Upstream returns the repository that agents read: the first source or, for a directory, what its clone tracks.
// Close ends it.
func (s *Set) Upstream(options Options) (*gitsync.Repository, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	return s.sources[0].upstream(options)
}

func (g *gitSource) upstream(Options) (*gitsync.Repository, error) { return g.repository, nil }

func (d *directory) upstream(options Options) (*gitsync.Repository, error) {
	if err := d.openHistory(); err != nil || d.tracked != nil {
		return d.tracked, err
	}
	url, err := d.history.Upstream()
	if err == nil {
		d.tracked, err = gitsync.Open(url, options)
	}
	return d.tracked, err
}
