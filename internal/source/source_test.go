package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, specs ...string) *Set {
	t.Helper()
	set, err := Open(specs, Options{})
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

func fetch(t *testing.T, set *Set) []Snapshot {
	t.Helper()
	snapshots, err := set.Fetch(t.Context())
	must(t, err)
	return snapshots
}

func wantFile(t *testing.T, snapshot Snapshot, content string) {
	t.Helper()
	if data, err := fs.ReadFile(snapshot.FS, "file"); err != nil || string(data) != content {
		t.Errorf("%s holds %q (%v), want %q", snapshot.Name, data, err, content)
	}
}

func directoryWith(t *testing.T, content string) string {
	return filepath.Dir(gittest.TempFile(t, content))
}

func TestOpenRefusesBadSpecs(t *testing.T) {
	for want, specs := range map[string][]string{
		"no source":           nil,
		"a source is empty":   {".", ""},
		"given twice":         {"https://a:hunter2@example.com/a", "https://example.com/a"},
		"a local directory":   {"clusterf:etcd://me:hunter2@example.com/clusterf"},
		"has no option":       {"clusterf:/etc/clusterf?routes=drop"},
		"ssh needs a key":     {"git@example.com:a.git"},
		"malformed git URL":   {"me:hunter2@example.com/a.git"},
		"write https://HOST/": {"https:/me:hunter2@example.com/a.git"},
	} {
		_, err := Open(specs, Options{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", specs, err, want)
		}
	}
	_, err := Open([]string{"."}, Options{TrustedKeys: []string{"keys"}})
	if err == nil || !strings.Contains(err.Error(), "no signature") {
		t.Errorf("trusted keys for a directory: %v", err)
	}
}

func TestFetchGivesEverySourceOrNone(t *testing.T) {
	repository := gittest.New(t)
	repository.Write("file", "from git")
	commit := repository.Commit("first")
	server := repository.StartHTTP(gittest.ServerOptions{})
	directory := directoryWith(t, "from a directory")
	set := open(t, directory, strings.Replace(server.URL, "://", "://me:hunter2@", 1))
	if names := set.Names(); !slices.Equal(names, []string{directory, server.URL}) {
		t.Errorf("named %q", names)
	}
	before := fetch(t, set)
	if d, g := before[0], before[1]; d.Dir != directory || d.Commit != "" || g.Dir != "" || g.Commit != commit || g.Subject != "first" {
		t.Errorf("got %+v", before)
	}

	server.SetFault(gittest.Overloaded)
	for range 2 {
		if snapshots, err := set.Fetch(t.Context()); snapshots != nil || !errors.Is(err, ErrUnavailable) {
			t.Errorf("in an outage: %v, %v", snapshots, err)
		}
	}
	wantFile(t, before[0], "from a directory")
	wantFile(t, before[1], "from git")

	server.SetFault(gittest.Healthy)
	must(t, os.RemoveAll(directory))
	if snapshots, err := set.Fetch(t.Context()); snapshots != nil || err == nil || errors.Is(err, ErrUnavailable) {
		t.Errorf("without the directory: %v, %v", snapshots, err)
	}
}

func TestRewriteIsReportedOnceEvenAcrossAFailure(t *testing.T) {
	repository := gittest.New(t)
	repository.Commit("first")
	directory := t.TempDir()
	set := open(t, repository.URL(), directory)
	fetch(t, set)

	repository.Amend("amended")
	must(t, os.Remove(directory))
	if _, err := set.Fetch(t.Context()); err == nil {
		t.Fatal("fetched a missing directory")
	}
	must(t, os.Mkdir(directory, 0o700))
	if first, second := fetch(t, set)[0].Rewritten, fetch(t, set)[0].Rewritten; !first || second {
		t.Errorf("Rewritten was %t, then %t", first, second)
	}
}

func TestOnlyGitHasHistory(t *testing.T) {
	repository := gittest.New(t)
	applied := repository.Commit("first")
	repository.Commit("Remove a site\n\nAllow-Removal: yes")
	for _, snapshot := range fetch(t, open(t, repository.URL(), repository.Dir)) {
		contains, containsErr := snapshot.Contains(applied)
		allowed, allowsErr := snapshot.Allowances(applied)
		allows := allowed.Removal
		must(t, errors.Join(containsErr, allowsErr))
		if want := snapshot.Dir == ""; contains != want || allows != want {
			t.Errorf("%s: Contains is %t, and AllowsRemoval %t", snapshot.Name, contains, allows)
		}
	}
}

func TestDirectoryCanBeSwapped(t *testing.T) {
	link := filepath.Join(t.TempDir(), "current")
	must(t, os.Symlink(directoryWith(t, "old"), link))
	set := open(t, link)
	old := fetch(t, set)[0]

	must(t, os.Remove(link))
	must(t, os.Symlink(directoryWith(t, "new"), link))
	wantFile(t, old, "old")
	wantFile(t, fetch(t, set)[0], "new")
	if _, err := old.FS.Open("file"); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("the old directory is still open: %v", err)
	}
}

func TestLinksBehaveAlikeInADirectoryAndInGit(t *testing.T) {
	repository := gittest.New(t)
	repository.Write("file", "outside")
	repository.Write("lb/real", "inside")
	repository.Symlink("lb/file", "real")
	repository.Symlink("lb/relative", "../file")
	repository.Symlink("lb/absolute", filepath.Join(repository.Dir, "file"))
	repository.Commit("links")

	for _, snapshot := range fetch(t, open(t, filepath.Join(repository.Dir, "lb"), repository.URL()+"#:lb")) {
		wantFile(t, snapshot, "inside")
		for _, name := range []string{"relative", "absolute"} {
			if data, err := fs.ReadFile(snapshot.FS, name); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s: %s gave %q, %v", snapshot.Name, name, data, err)
			}
		}
	}
}

func TestBase(t *testing.T) {
	repository := gittest.New(t)
	const subdirectory = "ops/lb #1: edge"
	directory := filepath.Join(repository.Dir, subdirectory)
	wantError := func(spec, revision string, want error) {
		t.Helper()
		if _, err := open(t, spec).Base(t.Context(), revision); !errors.Is(err, want) {
			t.Errorf("%s at %s: got %v, want %v", spec, revision, err, want)
		}
	}
	wantError(t.TempDir(), "HEAD", ErrNoRepository)
	wantError(repository.Dir, "HEAD", ErrNoRepository)
	repository.Commit("before the topology")
	for _, content := range []string{"old", "new"} {
		repository.Write(subdirectory+"/file", content)
		repository.Commit(content)
	}
	wantError(directory, "HEAD~2", ErrAbsent)

	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(directory, link))
	t.Chdir(link)
	for _, spec := range []string{".", "../" + filepath.Base(directory), link, repository.URL() + "#main:" + subdirectory} {
		base, err := open(t, spec).Base(t.Context(), "HEAD~1")
		must(t, err)
		wantFile(t, base, "old")
	}
}
