//go:build kernel

package kernel_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

func TestGoroutinesShareOneHandle(t *testing.T) {
	t.Parallel()
	const writers, destinations, rounds = 4, 25, 100 // 10,000 writes
	g, ctx := newGateway(t), t.Context()
	table := largeTable(writers, destinations)
	weigh := func(entry render.VirtualService, weight uint32) render.Table {
		entry.Destinations = slices.Clone(entry.Destinations)
		for i := range entry.Destinations {
			entry.Destinations[i].Weight = weight
		}
		return render.Table{entry}
	}
	var first, last render.Table
	for _, entry := range table {
		first, last = append(first, weigh(entry, 0)...), append(last, weigh(entry, rounds)...)
	}
	g.converge(first...)

	var group sync.WaitGroup
	repeat := func(times uint32, step func(round uint32) error) {
		group.Go(func() {
			for round := range times {
				if err := step(round); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for _, entry := range table {
		repeat(rounds, func(round uint32) error {
			return g.Apply(ctx, reconcile.Diff(weigh(entry, round+1), weigh(entry, round), ownsAll))
		})
	}
	repeat(rounds/4, func(uint32) error {
		seen, err := g.Table(ctx)
		for _, entry := range seen {
			if len(reconcile.Diff(weigh(entry, entry.Destinations[0].Weight), render.Table{entry}, ownsAll)) > 0 {
				return fmt.Errorf("a read saw half of a write: %v", entry)
			}
		}
		return err
	})
	repeat(rounds/4, func(uint32) error {
		stats, err := g.Stats(ctx)
		if err == nil && len(stats) != writers {
			return fmt.Errorf("a scrape saw %d services", len(stats))
		}
		return err
	})
	group.Wait()
	expectTable(t, last, g.read())
}

// Not parallel, so that it is the first to ask for these schedulers.
func TestSchedulersLoadWhileNamespacesDie(t *testing.T) {
	g, table := newGateway(t), largeTable(2, 0)
	table[0].Scheduler, table[1].Scheduler = "lblc", "lblcr"
	loaded := make(chan error, 1)
	go func() { loaded <- g.Apply(t.Context(), reconcile.Diff(table, nil, ownsAll)) }()
	for i := 0; i < 50 && len(loaded) == 0; i++ {
		must(t, g.Do(func() error { return unix.Unshare(unix.CLONE_NEWNET) })) // it dies as Do leaves it
	}
	must(t, <-loaded)
	expectTable(t, table, g.read())
}

// Not parallel: services of every namespace share the kernel's list, so this
// would unsettle the other tests' long reads.
func TestLongReadsSkipNothingWhileAnotherProgramWrites(t *testing.T) {
	const steady = 250
	g := newGateway(t)
	table := largeTable(steady+50, 0)
	g.converge(table[:steady]...)

	other := newGateway(t)
	churn := slices.Concat(reconcile.Diff(table[steady:], nil, ownsAll), reconcile.Diff(nil, table[steady:], ownsAll))
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for ctx.Err() == nil {
			if err := other.Apply(ctx, churn); err != nil && ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	settled := 0
	for range 10 {
		got, err := g.Table(t.Context())
		if errors.Is(err, kernel.ErrUnsettled) {
			continue
		}
		must(t, err)
		if settled++; len(got) != steady {
			t.Fatalf("read %d of %d services", len(got), steady)
		}
	}
	if settled == 0 {
		t.Error("no read settled")
	}
}
