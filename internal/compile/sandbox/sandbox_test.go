package sandbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/schema"
)

const (
	endless = `import "list"
_n: list.Range(0, 1000, 1)
_never: [for a in _n for b in _n for c in _n for d in _n if a < 0 {d}]`
	greedy = `import ("list", "strings")
_text: strings.Repeat("x", 1000000)
all: [for i in list.Range(0, 10000, 1) {"\(i)" + _text}]`
)

func jobOf(document string) Job {
	return Job{Files: schema.Files{"l/a.cue": []byte("package topology\n" + document)}, Dir: "l"}
}

func ignore(int, schema.Result) error { return nil }

func TestEachJobGetsItsOwnResult(t *testing.T) {
	jobs, weights := make([]Job, 9), make([]string, 9)
	for i := range jobs {
		jobs[i] = jobOf(fmt.Sprintf("defaults: weight: %d", i))
	}
	err := runAll(t.Context(), DefaultLimits, jobs, func(i int, result schema.Result) error {
		weights[i] = result.Values.Field("defaults", "weight").Text
		return nil
	})
	if got := strings.Join(weights, ""); err != nil || got != "012345678" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestALimitStopsARunawayDocument(t *testing.T) {
	for name, test := range map[string]struct {
		limits Limits
		jobs   []Job
		want   string
	}{
		"time":   {Limits{200 * time.Millisecond, 2 << 30}, []Job{jobOf(endless)}, "takes longer than 200ms to evaluate"},
		"memory": {Limits{time.Minute, 128 << 20}, []Job{jobOf(""), jobOf(greedy)}, "needs more than 128 MiB to evaluate"},
	} {
		t.Run(name, func(t *testing.T) {
			err := runAll(t.Context(), test.limits, test.jobs, ignore)
			if limit, ok := errors.AsType[*LimitError](err); !ok || limit.Reason != test.want || limit.Job != len(test.jobs)-1 {
				t.Errorf("got %#v, want the last job's %q", err, test.want)
			}
		})
	}
}

func TestDeepRecursionIsAnErrorAndNoCrash(t *testing.T) {
	var chain strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&chain, "_%d: _%d + 1\n", i, i+1)
	}
	for name, document := range map[string]string{
		"nesting":    "a: " + strings.Repeat("[", 200_000),
		"references": chain.String() + "_20000: 0\ndefaults: weight: _0",
		"itself":     "_f: {n: int, out: (_f & {\"n\": n + 1}).out}\ndefaults: weight: (_f & {n: 0}).out",
	} {
		t.Run(name, func(t *testing.T) {
			refused := false
			err := runAll(t.Context(), Limits{time.Minute, 64 << 20}, []Job{jobOf(document)}, func(_ int, result schema.Result) error {
				refused = result.Diagnostics.HasErrors()
				return nil
			})
			if _, overLimit := errors.AsType[*LimitError](err); !refused && !overLimit {
				t.Errorf("got %v, want a diagnostic or a limit", err)
			}
		})
	}
}

func TestCancellingIsNotBlamedOnADocument(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := runAll(ctx, DefaultLimits, []Job{jobOf(""), jobOf(endless)}, func(int, schema.Result) error {
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}

func runAll(ctx context.Context, limits Limits, jobs []Job, done func(int, schema.Result) error) error {
	return Run(ctx, limits, len(jobs), func(i int) Job { return jobs[i] }, done)
}
