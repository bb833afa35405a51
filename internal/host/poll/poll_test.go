package poll

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/topology"
)

func TestPausesBackOffWithinLimitsAndJitter(t *testing.T) {
	for _, c := range []struct {
		interval time.Duration
		failures int
		jitter   float64
		want     time.Duration
	}{
		{10 * time.Second, 0, 0, 9 * time.Second},
		{10 * time.Second, 0, 1, 11 * time.Second},
		{10 * time.Second, 1, 0.5, 20 * time.Second},
		{10 * time.Second, 1000, 0.5, 80 * time.Second},
		{time.Minute, 1000, 0.5, 5 * time.Minute},
		{time.Hour, 1000, 0.5, time.Hour},
	} {
		if got := pause(c.interval, c.failures, c.jitter).Round(time.Millisecond); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// counter follows sources, and counts the reads and compilations.
type counter struct {
	*Poller[int]
	t                   *testing.T
	reads, compilations int
	failure             error
}

func newCounter(t *testing.T, sources ...string) *counter {
	c := &counter{t: t}
	c.Poller = New(Options[int]{
		Sources: sources,
		Read: func(snapshots []source.Snapshot) (*compile.Sources, error) {
			c.reads++
			return compile.ReadFleet(snapshots)
		},
		Compile: func(context.Context, *compile.Compiler, *compile.Sources) (int, string, topology.Diagnostics, error) {
			c.compilations++
			return c.compilations, "", nil, c.failure
		},
	})
	t.Cleanup(c.Close)
	return c
}

func (c *counter) expect(asked bool, reads, compilations int) Result[int] {
	c.t.Helper()
	result := c.poll(c.t.Context(), asked)
	if c.reads != reads || c.compilations != compilations {
		c.t.Fatalf("%d reads and %d compilations, want %d and %d: %v", c.reads, c.compilations, reads, compilations, result.Err)
	}
	return result
}

func newRepository(t *testing.T) *gittest.Repository {
	repository := gittest.New(t)
	repository.Write("layers/10/a.cue", "package topology")
	repository.Commit("Start")
	return repository
}

func TestOnlyChangedDocumentsAreCompiled(t *testing.T) {
	repository := newRepository(t)
	c := newCounter(t, repository.URL())
	c.expect(false, 1, 1)
	c.expect(true, 1, 1)
	repository.Write("README", "text")
	commit := repository.Commit("Change no document")
	if got := c.expect(false, 2, 1).Candidate; got.Revision.Commit != commit || got.Value != 1 {
		t.Errorf("got %+v", got)
	}

	t.Log("a directory has no commit to go by")
	local := t.TempDir()
	c = newCounter(t, repository.URL(), local)
	c.expect(false, 1, 1)
	c.expect(false, 2, 1)
	if err := os.WriteFile(filepath.Join(local, "b.cue"), []byte("package topology"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.expect(false, 3, 2)
}

func TestWhatIsTriedAgain(t *testing.T) {
	c := newCounter(t, newRepository(t).URL())
	c.failure = os.ErrDeadlineExceeded
	if result := c.expect(false, 1, 1); result.Err == nil || result.Candidate != nil {
		t.Errorf("a failure of the host blames the commit: %+v", result)
	}
	c.failure = &compile.InvalidError{OverLimit: true}
	c.expect(false, 2, 2)
	c.expect(false, 2, 2)
	c.failure = &compile.InvalidError{}
	c.expect(true, 3, 3)
	if c.expect(true, 3, 3).Candidate.Rejection == nil {
		t.Error("the rejection is forgotten")
	}
}
