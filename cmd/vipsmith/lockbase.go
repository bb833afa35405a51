package main

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/source"
)

// mainBranches are where the values in use most likely are, the likeliest first.
var mainBranches = []string{"refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master", "refs/heads/main", "refs/heads/master"}

// publishedLock stands in for --base. After a merge into a side branch, HEAD would
// give a contested value to the newcomer, so the main branch outranks it. If that
// does not have the value either, only the author knows.
func publishedLock(ctx context.Context, w *workspace) (*alloc.Lock, error) {
	committed, err := lockAt(ctx, w, "HEAD")
	if err != nil {
		if !errors.Is(err, source.ErrNoRepository) {
			warn("going on without the lock of HEAD: %v", err)
		}
		return nil, nil
	}
	// The compilation reports a lock that cannot be read.
	current, _ := lockIn(w.snapshots[0])
	var tips []source.Snapshot
	for _, revision := range []string{"HEAD", "MERGE_HEAD"} {
		if tip, err := w.Base(ctx, revision); err == nil {
			tips = append(tips, tip)
		}
	}
	var published *alloc.Lock
	for _, branch := range mainBranches {
		snapshot, err := w.Base(ctx, branch)
		isMerged := func(tip source.Snapshot) bool { contains, _ := tip.Contains(snapshot.Commit); return contains }
		if err == nil && (len(current.Contested(published)) > 0 || slices.ContainsFunc(tips, isMerged)) {
			lock, _ := lockIn(snapshot)
			published = published.Over(lock)
		}
	}
	if contested := current.Contested(published); len(contested) > 0 {
		return nil, &compile.InvalidError{Diagnostics: contested}
	}
	return published.Over(committed), nil
}

// lockAt returns nil if there was no lock at the revision.
func lockAt(ctx context.Context, w *workspace, revision string) (*alloc.Lock, error) {
	snapshot, err := w.Base(ctx, revision)
	if errors.Is(err, source.ErrAbsent) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return lockIn(snapshot)
}

func lockIn(snapshot source.Snapshot) (*alloc.Lock, error) {
	content, err := fs.ReadFile(snapshot.FS, alloc.FileName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lock, found := alloc.Parse(content)
	if lock == nil {
		return nil, errors.New(found[0].Message)
	}
	return lock, nil
}
