package health

import (
	"log/slog"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

const (
	logWindow      = 10 * time.Second
	linesPerWindow = 20
)

// transitionLog logs the first changes of state in each window, and sums up the rest.
type transitionLog struct {
	logger *slog.Logger

	mu sync.Mutex
	// window is nil until there is something to log.
	window                   *time.Timer
	lines                    int
	unloggedUp, unloggedDown int
	shortageLogged           bool
}

func (l *transitionLog) transition(w *watched, from model.Health, to model.CheckStatus) {
	backend := w.address.String()
	if w.address.Port() == 0 {
		backend = w.address.Addr().String()
	}
	switch {
	case from == model.Unknown && to.State == model.Up:
		l.logger.Debug("backend is up", "backend", backend, "check", w.check.Type)
	case !l.admitTransition(to.State):
	case to.State == model.Up:
		l.logger.Info("backend is up", "backend", backend, "check", w.check.Type)
	default:
		l.logger.Warn("backend is down", "backend", backend, "check", w.check.Type, "error", to.LastError)
	}
}

func (l *transitionLog) admitTransition(to model.Health) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openWindow()
	switch {
	case l.lines < linesPerWindow:
		l.lines++
		return true
	case to == model.Up:
		l.unloggedUp++
	default:
		l.unloggedDown++
	}
	return false
}

func (l *transitionLog) shortage(reason string) {
	l.mu.Lock()
	l.openWindow()
	logged := l.shortageLogged
	l.shortageLogged = true
	l.mu.Unlock()
	if !logged {
		l.logger.Warn("skipping health checks; backends keep their state", "error", reason)
	}
}

func (l *transitionLog) openWindow() {
	if l.window == nil {
		l.window = time.AfterFunc(logWindow, l.flush)
	}
}

// flush ends the window.
func (l *transitionLog) flush() {
	l.mu.Lock()
	if l.window != nil {
		l.window.Stop()
	}
	up, down := l.unloggedUp, l.unloggedDown
	l.window, l.lines, l.unloggedUp, l.unloggedDown, l.shortageLogged = nil, 0, 0, 0, false
	l.mu.Unlock()
	switch {
	case down > 0:
		l.logger.Warn("more backends changed state", "up", up, "down", down)
	case up > 0:
		l.logger.Info("more backends changed state", "up", up, "down", down)
	}
}
