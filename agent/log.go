package agent

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/reconcile"
)

// logger keeps the latest lines for the status, and passes all on without ever waiting for their reader.
type logger struct {
	*slog.Logger
	journal status.Journal
	lines   chan func()
	dropped atomic.Uint64
}

const maxQueuedLines = 4096

func newLogger(out *slog.Logger) *logger {
	l := &logger{lines: make(chan func(), maxQueuedLines)}
	l.Logger = slog.New(slog.NewMultiHandler(l.journal.Handler(), queued{out.Handler(), l}))
	go func() {
		for write := range l.lines {
			if dropped := l.dropped.Swap(0); dropped > 0 {
				out.Warn("lines went unlogged, as the log was not read", "count", dropped)
			}
			if write == nil {
				return
			}
			write()
		}
	}()
	return l
}

func (l *logger) enqueue(write func()) {
	select {
	case l.lines <- write:
	default:
		l.dropped.Add(1)
	}
}

func (l *logger) close() {
	flushed := make(chan struct{})
	l.enqueue(func() { close(flushed) })
	l.enqueue(nil)
	select {
	case <-flushed:
	case <-time.After(maxStopTime):
	}
}

type queued struct {
	slog.Handler
	logger *logger
}

func (q queued) WithAttrs(attributes []slog.Attr) slog.Handler {
	return queued{q.Handler.WithAttrs(attributes), q.logger}
}

func (q queued) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	q.logger.enqueue(func() { _ = q.Handler.Handle(ctx, record) }) // there is nowhere to report that
	return nil
}

func (a *agent) noteChanges(operations []reconcile.Operation, outcome *model.Outcome, took time.Duration) {
	if a.config.DryRun {
		return
	}
	for _, setting := range outcome.Settings {
		a.log.Info("changed a sysctl", "change", setting)
	}
	for _, change := range outcome.Safeguards {
		a.log.Info("changed its packet rules", "change", change)
	}
	count, level := len(operations)+len(outcome.Changes), slog.LevelInfo
	if count > 0 {
		a.observer.applyTime.Observe(took.Seconds())
	}
	if count > model.MaxListed {
		a.log.Info("changed the kernel", "operations", count, "took", took.Round(time.Millisecond))
		level = slog.LevelDebug
	}
	if ctx := context.Background(); a.log.Enabled(ctx, level) {
		for _, operation := range operations {
			a.log.Log(ctx, level, "changed the kernel", "operation", operation.String())
		}
		for _, change := range outcome.Changes {
			a.log.Log(ctx, level, "changed the kernel", "operation", change)
		}
	}
}
