package gitsync

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLocalLayoutsNeedNoGitProgram(t *testing.T) {
	f := newFixture(t, inPlace)
	f.Tag("v1")
	tip := f.change("tip")
	f.Write("file", "not committed")

	packed := f.Clone()
	packed.Git("gc")
	linked := filepath.Join(t.TempDir(), "linked #1")
	f.Git("worktree", "add", "--detach", linked, f.first)
	borrower := t.TempDir()
	f.Git("clone", "--shared", f.Dir, borrower)
	detached := f.Clone("--depth=1")
	detached.Git("checkout", "--detach")

	// A submodule's checkout names its repository by a relative path.
	nested := f.Clone()
	must(t, os.Rename(filepath.Join(nested.Dir, ".git"), filepath.Join(nested.Dir, "store")))
	nested.Write("checkout/.git", "gitdir: ../store\n")
	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(filepath.Join(nested.Dir, "checkout"), link))

	linkedURL := "file://" + strings.NewReplacer(" ", "%20", "#", "%23").Replace(linked)
	atTip := []string{
		f.URL(), f.URL() + "/.git", f.Clone("--bare").URL(), packed.URL() + "#main", packed.URL() + "#" + tip[:6],
		packed.URL() + "#refs/remotes/origin/HEAD", linkedURL + "#main", "file://" + borrower, detached.URL(), "file://" + link,
	}
	t.Setenv("PATH", "")
	for _, url := range atTip {
		wantFetch(t, open(t, url, Options{}), tip, "tip")
	}
	for _, url := range []string{linkedURL, packed.URL() + "#v1"} {
		wantFetch(t, open(t, url, Options{}), f.first, "first")
	}
	_, err := open(t, detached.URL(), Options{}).FetchAt(t.Context(), "origin/release")
	wantPermanent(t, err, "the clone is shallow")
}

func TestLocalSnapshotOutlivesRepacks(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	repository := f.open("")
	snapshot := fetch(t, repository)
	// Similar files become deltas.
	for _, content := range []string{strings.Repeat("line\n", 200), strings.Repeat("line\n", 199)} {
		commit := f.change(content)
		f.Git("gc", "--prune=now")
		wantFile(t, snapshot.FS, "file", "first")
		if info, err := fs.Stat(wantFetch(t, repository, commit, content).FS, "file"); err != nil || info.Size() != int64(len(content)) {
			t.Errorf("got %+v, %v; want %d bytes", info, err, len(content))
		}
	}
	wantFetch(t, repository, f.change("loose over packed"), "loose over packed")
}

func TestDamagedLocalRepository(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	objectPath := func(hash string) string { return filepath.Join(f.Dir, ".git", "objects", hash[:2], hash[2:]) }
	firstBlob := objectPath(f.Git("rev-parse", "HEAD:file"))
	f.change("second")
	secondBlob := objectPath(f.Git("rev-parse", "HEAD:file"))
	repository := f.open("")

	must(t, os.Rename(firstBlob, secondBlob))
	_, err := fs.ReadFile(fetch(t, repository).FS, "file")
	wantPermanent(t, err, "does not match its hash")

	must(t, os.Remove(secondBlob))
	_, err = fs.ReadFile(fetch(t, repository).FS, "file")
	wantPermanent(t, err, "git fsck")
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v reads as a deleted file", err)
	}

	for content, want := range map[string]string{"": "HEAD names no commit", "garbage": "malformed", "ref: HEAD": "malformed"} {
		f.Write(".git/HEAD", content)
		wantPermanent(t, fetchError(t, repository), want)
	}
	f.Write(".git/config", "[extensions]\n\trefStorage = reftable\n")
	wantPermanent(t, fetchError(t, repository), "reftable")
	f.Remove(".git")
	wantPermanent(t, fetchError(t, repository), "is not a git repository")
}
