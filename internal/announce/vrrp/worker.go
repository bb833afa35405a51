package vrrp

import (
	"sync"
	"time"
)

// signal wakes one listener without ever waiting for it.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// worker repeats a job that may block: at a period, when signalled, or on demand.
type worker struct {
	job        func() error
	running    sync.Mutex
	quit, done chan struct{}
}

func startWorker(period time.Duration, wake signal, job func() error) *worker {
	w := &worker{job: job, quit: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-w.quit:
				return
			case <-wake:
			case <-ticker.C:
			}
			_ = w.runNow() // the next round tries again
		}
	}()
	return w
}

func (w *worker) runNow() error {
	w.running.Lock()
	defer w.running.Unlock()
	return w.job()
}

// finish runs the job for the last time.
func (w *worker) finish() error {
	close(w.quit)
	<-w.done
	w.running.Lock()
	defer w.running.Unlock()
	job := w.job
	w.job = func() error { return errClosed }
	return job()
}
