package page

import (
	"context"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// A meter reads the kernel's counters in the background, once for all viewers,
// and only while there are any.
type meter struct {
	read     func(context.Context) ([]model.ServiceStats, error)
	minPause time.Duration

	mutex   sync.Mutex
	reading *reading
	busy    bool
	due     time.Time
	// unwatched fires when the last viewer has gone.
	unwatched *time.Timer
}

const (
	forgetAfter = 3 * maxPause
	readTimeout = time.Minute
	// maxMeterPause keeps one stalled reading from freezing the figures.
	maxMeterPause = 2 * time.Minute
)

// watch notes a viewer, and starts a reading if one is due. It never waits for it.
func (m *meter) watch() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.unwatched == nil {
		m.unwatched = time.AfterFunc(forgetAfter, m.forget)
	} else {
		m.unwatched.Reset(forgetAfter)
	}
	if !m.busy && !time.Now().Before(m.due) {
		m.busy = true
		go m.measure(m.reading)
	}
}

// latest is nil until the first reading has ended.
func (m *meter) latest() *reading {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.reading
}

func (m *meter) measure(previous *reading) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	started := time.Now()
	stats, err := m.read(ctx)
	cost := time.Since(started)
	next := &reading{time: started.Add(cost / 2), err: err}
	if err == nil {
		next.record(stats, previous)
	}

	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.busy, m.due = false, time.Now().Add(min(max(m.minPause, pausePerWork*cost), maxMeterPause))
	m.reading = next
}

// forget waits until another reading is allowed, so that a viewer who returns
// finds either the last one or a new one under way.
func (m *meter) forget() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.busy || time.Now().Before(m.due) {
		m.unwatched.Reset(forgetAfter)
	} else {
		m.reading = nil
	}
}
