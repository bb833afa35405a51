// Package sandbox evaluates CUE in child processes. An evaluation cannot be
// cancelled and cannot recover from running out of memory, so only a process
// of its own keeps a runaway document away from its caller.
//
// The children are this same program: importing the package is all it takes.
package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// Limits bound the evaluation of one directory.
type Limits struct {
	Timeout time.Duration
	// Memory is in bytes.
	Memory int64
}

// DefaultLimits leave room for 50,000 services with 10 backends each in a single
// directory, but only just. Spread over many directories, they come nowhere near.
var DefaultLimits = Limits{Timeout: time.Minute, Memory: 2 << 30}

// A Job is one directory to evaluate.
type Job struct {
	Files schema.Files
	Dir   string
	// View, if set, is a topology to which the directory applies as a policy.
	View *topology.Node
}

// A LimitError reports the job that could not be finished.
type LimitError struct {
	Job int
	// Reason completes the sentence "the directory ...".
	Reason, Hint string
}

func (e *LimitError) Error() string { return "the directory " + e.Reason }

// Each child may use all of its memory, so a large machine does not get many.
const maxWorkers = 4

// Run evaluates the jobs side by side, and hands each result to done, which may
// be called concurrently. It stops at the first error.
func Run(ctx context.Context, limits Limits, count int, job func(int) Job, done func(job int, result schema.Result) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(count, runtime.GOMAXPROCS(0), maxWorkers) {
		group.Go(func() error {
			w, err := startWorker(limits)
			if err != nil {
				return fmt.Errorf("cannot start the process that evaluates CUE: %w", err)
			}
			defer w.stop()
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				result, err := w.evaluate(ctx, i, job(i))
				if err == nil {
					err = done(i, result)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
