package main

import (
	"bytes"
	"context"
	"io/fs"
	"time"

	"github.com/vipsmith/vipsmith/alloc"
)

const (
	defaultHold = 7 * day
	// maxLockHistory bounds the search in a repository that a robot commits to.
	maxLockHistory = 500
)

// lockHistory reads the locks that HEAD and its first parents have had, for as long before HEAD as
// a value is held. A commit that cannot be read, as beyond a shallow clone, ends the search.
func lockHistory(ctx context.Context, w *workspace) (history alloc.History) {
	var newer []byte
	var since time.Time
	revision := "HEAD"
	for range maxLockHistory {
		snapshot, err := w.Base(ctx, revision)
		if err != nil {
			break
		}
		if content, err := fs.ReadFile(snapshot.FS, alloc.FileName); err == nil && !bytes.Equal(content, newer) {
			lock, _ := alloc.Parse(content)
			history.Add(lock)
			newer = content
		}
		if since.IsZero() {
			since = snapshot.Committed.Add(-defaultHold)
		} else if snapshot.Committed.Before(since) {
			break
		}
		revision = snapshot.Commit + "~1"
	}
	return history
}
