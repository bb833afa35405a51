package source

import (
	"io/fs"
	"time"

	"github.com/vipsmith/vipsmith/gitsync"
)

// A Snapshot is one source at one moment. A commit never changes; a directory
// is read live.
type Snapshot struct {
	Name      string // the directory as given, or the URL without credentials
	Dir       string // empty unless it is a directory of CUE documents
	FS        fs.FS  // symbolic links cannot leave it
	Commit    string // empty for a directory
	Subject   string
	Committed time.Time
	// Rewritten is set once, on the first snapshot after a force-push or a rewind.
	Rewritten bool
	// Clusterf is set for a tree of clusterf's JSON files.
	Clusterf *Clusterf

	git *gitsync.Snapshot
}

// Clusterf is the parts of a clusterf:DIR source.
type Clusterf struct {
	Dir          string
	IgnoreRoutes bool
}

func fromGit(name string, git *gitsync.Snapshot) Snapshot {
	return Snapshot{Name: name, FS: git.FS, Commit: git.Commit, Subject: git.Subject, Committed: git.Committed, git: git}
}

// Contains reports whether a commit, which may be abbreviated, is this one or
// an ancestor of it. A directory contains none.
func (s Snapshot) Contains(commit string) (bool, error) {
	if s.git == nil {
		return false, nil
	}
	return s.git.Contains(commit)
}

// Precedes is Contains for another commit of the same source.
func (s Snapshot) Precedes(commit, later string) (bool, error) {
	if s.git == nil {
		return false, nil
	}
	return s.git.Precedes(commit, later)
}

// AllowsRemoval reports whether a commit after the applied one, up to this one,
// has the trailer "Allow-Removal: yes" (and a trusted signature, where that is
// required). After a force-push, only this commit's own trailer can count.
// It says no for a directory.
func (s Snapshot) AllowsRemoval(applied string) (bool, error) {
	if s.git == nil {
		return false, nil
	}
	return s.git.HasTrailerSince(applied, "Allow-Removal", "yes")
}
