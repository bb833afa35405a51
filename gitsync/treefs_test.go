package gitsync

import (
	"errors"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestSnapshotIsAFileSystem(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	// Git sorts a directory as if its name ended in "/", so these are in another order there.
	names := []string{"a/b/c", "a-b", "a.cue", "a0", "with space", "ünïcode"}
	for _, name := range names {
		f.Write(name, name)
	}
	f.Write("empty", "")
	f.Symlink("link", "a/b/c")
	f.Commit("files")
	must(t, fstest.TestFS(fetch(t, f.open("")).FS, append(names, "empty", "link")...))
}

func TestLinksCannotLeaveTheSubdirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	f.Write("lb/a/b/file", "deep")
	f.Write("lb/a/file", "inside")
	f.Symlink("lb/directory", "a/b")
	f.Symlink("lb/through", "directory/../file")
	f.Symlink("outside", "..")
	refused := map[string]struct {
		target string
		err    error
	}{
		"parent":   {"../file", errLinkEscapes},
		"and-back": {"../lb/a/file", errLinkEscapes},
		"chain":    {"parent", errLinkEscapes},
		"absolute": {gittest.TempFile(t, "of the host"), errLinkAbsolute},
		"loop":     {"loop", errLinkLoop},
		"dangling": {"absent", fs.ErrNotExist},
	}
	for name, link := range refused {
		f.Symlink("lb/"+name, link.target)
	}
	f.Commit("links")

	files := fetch(t, f.open("#:lb")).FS
	wantFile(t, files, "directory/file", "deep")
	wantFile(t, files, "through", "inside")
	if target, err := fs.ReadLink(files, "parent"); err != nil || target != "../file" {
		t.Errorf("the link reads %q, %v", target, err)
	}
	for name, link := range refused {
		if data, err := fs.ReadFile(files, name); !errors.Is(err, link.err) {
			t.Errorf("%s: got %q, %v; want %v", name, data, err, link.err)
		}
	}
	if _, err := files.Open("../file"); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("../file: %v", err)
	}
	wantPermanent(t, fetchError(t, f.open("#:outside")), "escapes from the source")
}

func TestSubmoduleIsAnErrorAndNotAnEmptyDirectory(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	f.Git("update-index", "--add", "--cacheinfo", "160000,"+f.first+",layers/shared")
	f.Git("commit", "--message=submodule")

	files := fetch(t, f.open("")).FS
	wantFile(t, files, "file", "first")
	err := fs.WalkDir(files, ".", func(_ string, _ fs.DirEntry, err error) error { return err })
	wantPermanent(t, err, "layers/shared: is a git submodule")
	_, err = fs.Stat(files, "layers/shared/web.cue")
	wantPermanent(t, err, "is a git submodule")
	wantPermanent(t, fetchError(t, f.open("#:layers/shared")), "is a git submodule")
}
