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

// logWords are the messages for one kind of target.
type logWords struct{ noun, up, down, more, skipping string }

var (
	backendWords = logWords{"backend", "backend is up", "backend is down", "more backends changed state", "skipping health checks; backends keep their state"}
	trackerWords = logWords{"tracker", "tracker is up", "tracker is down", "more trackers changed state", "skipping probes; trackers keep their state"}
)

// transitionLog logs the first changes of state in each window, and sums up the rest.
type transitionLog struct {
	logger *slog.Logger
	words  logWords

	mu sync.Mutex
	// window is nil until there is something to log.
	window                   *time.Timer
	lines                    int
	unloggedUp, unloggedDown int
	skipLogged               bool
}

func (l *transitionLog) transition(w *watched, from model.Health, to model.CheckStatus) {
	target := []any{l.words.noun, w.logName(), "check", w.check.Type}
	switch {
	case from == model.Unknown && to.State == model.Up:
		l.logger.Debug(l.words.up, target...)
	case !l.admitTransition(to.State):
	case to.State == model.Up:
		l.logger.Info(l.words.up, target...)
	default:
		l.logger.Warn(l.words.down, append(target, "error", to.LastError)...)
	}
}

func (w *watched) logName() string {
	switch {
	case w.check.Name != "":
		return w.check.Name
	case w.isTracker && len(w.check.Command) > 0:
		return w.check.Command[0]
	case w.address.Port() == 0:
		return w.address.Addr().String()
	}
	return w.address.String()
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

func (l *transitionLog) skip(reason string) {
	l.mu.Lock()
	l.openWindow()
	logged := l.skipLogged
	l.skipLogged = true
	l.mu.Unlock()
	if !logged {
		l.logger.Warn(l.words.skipping, "error", reason)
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
	l.window, l.lines, l.unloggedUp, l.unloggedDown, l.skipLogged = nil, 0, 0, 0, false
	l.mu.Unlock()
	switch {
	case down > 0:
		l.logger.Warn(l.words.more, "up", up, "down", down)
	case up > 0:
		l.logger.Info(l.words.more, "up", up, "down", down)
	}
}
