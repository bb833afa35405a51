package vrrp

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// journal logs on a goroutine of its own, and drops entries rather than wait for
// a log that is stuck.
type journal struct {
	entries chan entry
	dropped atomic.Uint64
	done    chan struct{}
}

type entry struct {
	level   slog.Level
	message string
	router  routerID
	details []any
}

func startJournal(logger *slog.Logger) *journal {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	j := &journal{entries: make(chan entry, 4096), done: make(chan struct{})}
	go func() {
		defer close(j.done)
		for e := range j.entries {
			logger.With("vrid", e.router.vrid, "family", e.router.family, "interface", e.router.link).Log(context.Background(), e.level, e.message, e.details...)
			if dropped := j.dropped.Swap(0); dropped > 0 {
				logger.Warn("vrrp events went unlogged", "count", dropped)
			}
		}
	}()
	return j
}

func (j *journal) transition(t transition) {
	level := slog.LevelInfo
	if t.to == model.Fault {
		level = slog.LevelWarn
	}
	j.add(entry{level, "vrrp role changed", t.id, []any{"from", t.from, "to", t.to, "reason", t.reason}})
}

func (j *journal) repairs(outcomes map[routerID]outcome) {
	for id, o := range outcomes {
		if o.repairs > 0 {
			j.add(entry{slog.LevelWarn, "put VIPs back: something deleted them, or this host stalled past their lease", id, []any{"count", o.repairs}})
		}
	}
}

func (j *journal) add(e entry) {
	select {
	case j.entries <- e:
	default:
		j.dropped.Add(1)
	}
}

func (j *journal) close() {
	close(j.entries)
	select {
	case <-j.done:
	case <-time.After(time.Second):
	}
}
