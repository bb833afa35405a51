package health

import (
	"context"
	"math"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// unscheduled is the position of a target that has yet to join its lane.
	unscheduled = -1
)

func (m *Monitor) now() time.Duration {
	return time.Since(m.began)
}

func (m *Monitor) laneOf(w *watched) *lane {
	if w.check.Type == "exec" {
		return &m.programs
	}
	return &m.sockets
}

// schedule queues the first probes of new targets. The caller holds m.mu.
func (m *Monitor) schedule(added []*watched) {
	now := m.now()
	for i, w := range added {
		w.due = now + firstDelay(i, len(added), w.check.interval)
		w.phase = phaseOf(m.everWatched, w.check.interval)
		m.everWatched++
		m.laneOf(w).add(w)
	}
	m.dispatch()
}

// drop stops probing a target. The caller holds m.mu.
func (m *Monitor) drop(w *watched) {
	switch {
	case w.dropped:
	case w.abort != nil:
		w.abort()
	default:
		m.laneOf(w).remove(w)
	}
	w.dropped = true
}

func (m *Monitor) wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dispatch()
}

// dispatch starts the probes that are due and have room, and sets the alarm for
// the next. A full lane needs no alarm, because the end of a probe dispatches
// again. The caller holds m.mu.
func (m *Monitor) dispatch() {
	now, alarmAt := m.now(), never
	for _, l := range []*lane{&m.sockets, &m.programs} {
		for w := l.next(); w != nil; w = l.next() {
			if w.due > now {
				alarmAt = min(alarmAt, w.due)
				break
			}
			l.start(w)
			ctx, abort := context.WithCancel(context.Background())
			w.abort = abort
			m.running.Go(func() {
				defer abort()
				m.run(ctx, w)
			})
		}
	}
	if alarmAt != m.alarmAt && alarmAt != never {
		m.alarmAt = alarmAt
		m.alarm.Reset(alarmAt - now)
	}
}

func (m *Monitor) run(ctx context.Context, w *watched) {
	started := m.now()
	result := resultOf(m.prober.probe(ctx, w.address, w.check), w.address, w.check)
	ended := m.now()

	m.mu.Lock()
	m.laneOf(w).finish(w)
	w.abort = nil
	before, counts := w.status(), !w.dropped
	if counts {
		m.record(w, result)
		if started-w.due > w.check.interval/10 {
			m.counters.Late++
		}
		w.slow = ended-started >= w.check.timeout
		w.due = nextDue(started, ended, w.phase, w.check.interval)
		m.laneOf(w).add(w)
	}
	after := w.status()
	m.dispatch()
	m.mu.Unlock()

	if after.State != before.State || after.Answered != before.Answered {
		select {
		case m.changed <- struct{}{}:
		default:
		}
	}
	if after.State != before.State {
		m.log.transition(w, before.State, after)
	}
	if counts && result.outcome == skipped {
		m.log.shortage(result.reason)
	}
}

// record applies a probe's result to its target. The caller holds m.mu.
func (m *Monitor) record(w *watched, r result) {
	if r.outcome != passed {
		w.lastError = r.reason
	}
	if r.outcome == skipped {
		m.counters.Skipped++
		return
	}
	m.counters.Probes++
	if r.outcome == failed {
		m.counters.Failures++
	}
	next := w.verdict.after(r.outcome == passed, w.check.Rise, w.check.Fall)
	if next.state != w.verdict.state {
		w.since = time.Now()
	}
	if next.state == Up && r.outcome == passed {
		w.lastError = ""
	}
	w.verdict, w.answered = next, true
}
