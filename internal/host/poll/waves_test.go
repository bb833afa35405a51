package poll

import (
	"context"
	"io/fs"
	"testing"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/topology"
)

// follower is a host that applies each candidate. A commit's file "wave" names the host's.
type follower struct {
	*Poller[string]
	*gittest.Repository
	t                  *testing.T
	commit, wave, read string
	compilations       int
}

func newFollower(t *testing.T) *follower {
	f := &follower{Repository: newRepository(t), t: t}
	f.Poller = New(Options[string]{
		Sources: []string{f.URL()},
		Waves:   &Waves[string]{Applied: func() (string, string) { return f.commit, f.wave }, Of: func(wave string) string { return wave }},
		Read: func(snapshots []source.Snapshot) (*compile.Sources, error) {
			wave, _ := fs.ReadFile(snapshots[0].FS, "wave")
			f.read = string(wave)
			return compile.ReadFleet(snapshots)
		},
		Compile: func(context.Context, *compile.Compiler, *compile.Sources) (string, string, topology.Diagnostics, error) {
			f.compilations++
			return f.read, "", nil, nil
		},
	})
	t.Cleanup(f.Close)
	return f
}

func (f *follower) commitWave(wave string) string {
	f.Write("wave", wave)
	f.Write("layers/10/a.cue", "package topology // "+wave)
	return f.Commit("Join " + wave)
}

func (f *follower) move(wave, commit string) { f.SetBranch("waves/main/"+wave, commit) }

// expect polls twice, since a host must not swing between two commits.
func (f *follower) expect(commit string) {
	f.t.Helper()
	for range 2 {
		result := f.Once(f.t.Context())
		if c := result.Candidate; c != nil {
			f.commit, f.wave = c.Revision.Commit, c.Value
		}
		if result.Err != nil || f.commit != commit {
			f.t.Fatalf("the host is at %.12s, want %.12s: %v", f.commit, commit, result.Err)
		}
	}
}

func TestANewHostStartsAtItsWavesBranch(t *testing.T) {
	f := newFollower(t)
	first := f.commitWave("a")
	f.move("other", f.commitWave("a"))
	if result := f.Once(t.Context()); result.Err == nil || result.Branch != "waves/main/a" {
		t.Fatalf("with no branch and nothing to keep: %+v", result)
	}
	f.move("a", first)
	f.expect(first)
}

func TestAHostChangesWavesOnceBothHaveTheCommit(t *testing.T) {
	for _, order := range [][]string{{"a", "b"}, {"b", "a"}} {
		f := newFollower(t)
		first := f.commitWave("a")
		f.move("a", first)
		f.move("b", first)
		f.expect(first)
		second := f.commitWave("b")
		f.move(order[0], second)
		f.expect(first)
		before := f.compilations
		if f.expect(first); f.compilations != before {
			t.Error("it compiles on each poll")
		}
		f.move(order[1], second)
		f.expect(second)

		f.move("a", first)
		f.move("b", first)
		f.expect(first)
	}
}

func TestAHostFindsItsWaveAfterARename(t *testing.T) {
	f := newFollower(t)
	first := f.commitWave("a")
	f.move("a", first)
	f.expect(first)
	f.DeleteBranch("waves/main/a")
	second := f.commitWave("b")
	f.expect(first)
	f.move("b", second)
	f.expect(second)
}

func TestALeftoverBranchTakesNoHostBack(t *testing.T) {
	f := newFollower(t)
	f.move("a", f.commitWave("a"))
	plain := f.commitWave("")
	f.expect(plain)
	again := f.commitWave("a")
	f.expect(plain)
	f.move("a", again)
	f.expect(again)
}
