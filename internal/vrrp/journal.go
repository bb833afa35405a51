package vrrp

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// journal logs transitions on a goroutine of its own, and drops them rather than
// wait for a log that is stuck.
type journal struct {
	entries chan transition
	dropped atomic.Uint64
	done    chan struct{}
}

func startJournal(logger *slog.Logger) *journal {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	j := &journal{entries: make(chan transition, 4096), done: make(chan struct{})}
	go func() {
		defer close(j.done)
		for t := range j.entries {
			level := slog.LevelInfo
			if t.to == Fault {
				level = slog.LevelWarn
			}
			logger.Log(context.Background(), level, "vrrp role changed", "vrid", t.id.vrid, "family", t.id.family,
				"interface", t.id.link, "from", t.from, "to", t.to, "reason", t.reason)
			if dropped := j.dropped.Swap(0); dropped > 0 {
				logger.Warn("vrrp role changes went unlogged", "count", dropped)
			}
		}
	}()
	return j
}

func (j *journal) record(t transition) {
	select {
	case j.entries <- t:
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
