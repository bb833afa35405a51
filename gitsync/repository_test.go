package gitsync

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestRefsAndSubdirectories(t *testing.T) {
	forEach(t, origins, func(t *testing.T, f *fixture) {
		f.Tag("v1")
		f.Git("tag", "light")
		f.Write("lb/prod/file", "below")
		side := f.change("side")
		f.SetBranch("release/1", side)
		f.Reset(f.first)
		tip := f.change("tip")

		for fragment, want := range map[string][2]string{
			"":                             {tip, "tip"},
			"#release/1":                   {side, "side"},
			"#refs/heads/release/1":        {side, "side"},
			"#release/1:lb/prod":           {side, "below"},
			"#v1":                          {f.first, "first"},
			"#light":                       {f.first, "first"},
			"#" + f.first:                  {f.first, "first"},
			"#" + side[:8] + ":./lb/prod/": {side, "below"},
		} {
			wantFetch(t, f.open(fragment), want[0], want[1])
		}

		f.SetBranch("v1", tip)
		wantPermanent(t, fetchError(t, f.open("#v1")), "both a branch and a tag")
		wantFetch(t, f.open("#refs/tags/v1"), f.first, "first")
		wantPermanent(t, fetchError(t, f.open("#mian")), `no branch, tag or commit "mian"`)
		f.Git("tag", "tree", "HEAD^{tree}")
		wantPermanent(t, fetchError(t, f.open("#tree")), "is a tree")

		f.SetBranch(f.first, tip)
		wantFetch(t, f.open("#"+f.first), f.first, "first")
	})
}

func TestFollowsForcePushAndRewind(t *testing.T) {
	forEach(t, origins, func(t *testing.T, f *fixture) {
		repository := f.open("#main")
		expect := func(commit, content string, rewritten bool) {
			t.Helper()
			if got := wantFetch(t, repository, commit, content).Rewritten; got != rewritten {
				t.Errorf("%s: Rewritten is %t", content, got)
			}
		}
		expect(f.first, "first", false)
		expect(f.change("second"), "second", false)
		f.Write("file", "amended")
		amended := f.Amend("amended")
		expect(amended, "amended", true)
		expect(amended, "amended", false)
		f.Reset(f.first)
		expect(f.first, "first", true)
		expect(f.change("onward"), "onward", false)
		f.DeleteBranch("main")
		expect(f.change("unrelated"), "unrelated", true)
	})
}

func TestWhatVanishesIsAnErrorAndNeverEmpty(t *testing.T) {
	forEach(t, origins, func(t *testing.T, f *fixture) {
		f.Write("lb/file", "below")
		commit := f.Commit("add lb")
		branch, head := f.open("#main:lb"), f.open("#:lb")
		before := wantFetch(t, branch, commit, "below")

		f.SetBranch("other", commit)
		f.DeleteBranch("main")
		wantPermanent(t, fetchError(t, branch), `no branch, tag or commit "main"`)
		if err := fetchError(t, head); !errors.Is(err, ErrNoCommits) {
			t.Errorf("without the default branch: %v", err)
		}
		f.SetBranch("main", commit)

		f.Git("mv", "lb", "moved")
		f.Commit("move lb")
		if err := fetchError(t, branch); !errors.Is(err, ErrNoSubdirectory) {
			t.Errorf("after the move: %v", err)
		}
		f.Write("lb", "now a file")
		f.Commit("replace lb")
		wantPermanent(t, fetchError(t, branch), `has no directory "lb"`)
		wantFile(t, before.FS, "file", "below")

		f.Remove("lb")
		f.Git("mv", "moved", "lb")
		wantFetch(t, branch, f.Commit("move it back"), "below")
	})
}

func TestNewAndSHA256Repositories(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantPermanent(t, fetchError(t, newFixture(t, start, "--object-format=sha256").open("")), "SHA-256 repository")

			f := newFixture(t, start)
			f.DeleteBranch("main")
			if err := fetchError(t, f.open("")); !errors.Is(err, ErrNoCommits) {
				t.Errorf("with no refs: %v", err)
			}
		})
	}
}

func TestShallowCloneReachesEachTip(t *testing.T) {
	for name, start := range origins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, inPlace)
			tip := f.change("tip")
			clone := f.Clone("--depth=1")
			server := start(clone, gittest.ServerOptions{})
			repository := open(t, server.URL, optionsFor(server))
			wantFetch(t, repository, tip, "tip")
			_, err := repository.FetchAt(t.Context(), "HEAD~1")
			wantPermanent(t, err, "fetch-depth: 0")

			for _, count := range []int{1, 5, 0} {
				for i := range count {
					tip = f.Commit(fmt.Sprint("commit ", i))
				}
				clone.Git("pull", "--ff-only")
				if wantFetch(t, repository, tip, "tip").Rewritten {
					t.Errorf("%d commits count as a rewrite", count)
				}
			}

			clone.Git("fetch", "--unshallow")
			base, err := repository.FetchAt(t.Context(), "HEAD~7")
			must(t, err)
			wantFile(t, base.FS, "file", "first")
		})
	}
}

func TestFetchAtAgreesWithGit(t *testing.T) {
	forEach(t, map[string]startServer{"http": overHTTP, "file": inPlace}, func(t *testing.T, f *fixture) {
		f.Tag("v1")
		f.SetBranch("side", f.change("side"))
		f.Reset(f.first)
		f.change("second")
		f.Git("merge", "--strategy=ours", "--message=merge", "side")
		f.Git("update-ref", "refs/remotes/origin/side", "side")
		repository := f.open("")
		fetch(t, repository)

		for _, revision := range []string{"@", "HEAD~", "HEAD^2", "main^^", "HEAD^2~1", "HEAD~0", "v1^{}", "tags/v1", "origin/side", f.first[:7]} {
			snapshot, err := repository.FetchAt(t.Context(), revision)
			if want := f.Git("rev-parse", revision+"^{commit}"); err != nil || snapshot.Commit != want {
				t.Errorf("%s: got %+v, %v; want %s", revision, snapshot, err, want)
			}
		}
		for revision, want := range map[string]string{
			"HEAD~3": "no such parent", "HEAD^3": "no such parent", "HEAD@{1}": "cannot read the revision",
			"a..b": "cannot read the revision", "../config": "cannot read the revision", "": "cannot read the revision", "config": "no branch",
		} {
			_, err := repository.FetchAt(t.Context(), revision)
			wantPermanent(t, err, want)
		}
		if fetch(t, repository).Rewritten {
			t.Error("looking back counts as a rewrite")
		}
	})
}

func TestCloseRemovesATemporaryCache(t *testing.T) {
	f := newFixture(t, overHTTP)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	f.options.CacheDir = ""
	repository := f.open("")
	wantFetch(t, repository, f.first, "first")
	if packs, _ := filepath.Glob(filepath.Join(temporary, "*", "pack", "*.pack")); len(packs) != 1 {
		t.Fatalf("the temporary cache has the packs %v", packs)
	}

	must(t, repository.Close())
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
	wantPermanent(t, fetchError(t, repository), "closed")
}
