package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// maxSystemdSilence is how long probes are skipped while systemd or the bus reloads or restarts.
const maxSystemdSilence = 30 * time.Second

// These failures of a unit tracker are mistakes in the host's setup.
var (
	ErrNoUnit    = errors.New("there is no unit")
	ErrNoSystemd = errors.New("cannot reach systemd")
)

var (
	unitSuffixes = []string{".service", ".socket", ".target", ".device", ".mount", ".automount", ".swap", ".timer", ".path", ".slice", ".scope"}
	// activeStates are those that "systemctl is-active" accepts.
	activeStates = []string{"active", "reloading", "refreshing"}
	// refusals are answers about one question. Any other error says that systemd is away.
	refusals = []string{
		"org.freedesktop.DBus.Error.AccessDenied", "org.freedesktop.DBus.Error.InvalidArgs",
		"org.freedesktop.DBus.Error.UnknownObject", "org.freedesktop.systemd1.NoSuchUnit",
	}
)

// unitName completes a name as systemctl does.
func unitName(name string) string {
	if slices.Contains(unitSuffixes, path.Ext(name)) {
		return name
	}
	return name + ".service"
}

// systemdClient asks about units, over one connection that it makes when it needs one.
type systemdClient struct {
	// dial is nil for the system bus or else, as root, systemd's own socket.
	dial func(context.Context) (*systemd.Conn, error)

	mu   sync.Mutex
	conn *systemd.Conn
	// hangUp ends conn.
	hangUp               context.CancelFunc
	wasConnected, closed bool
	// The first and the latest of the questions in a row that got no answer.
	firstSilence, lastSilence time.Time
}

func (s *systemdClient) probe(ctx context.Context, name string) error {
	unit := unitName(name)
	state, err := s.property(ctx, unit, "ActiveState")
	if err != nil || slices.Contains(activeStates, state) {
		return err
	}
	// The verdict stands even if this question goes unanswered.
	switch load, _ := s.property(ctx, unit, "LoadState"); load {
	case "not-found":
		return fmt.Errorf("%w %s", ErrNoUnit, unit)
	case "loaded", "":
		return fmt.Errorf("the unit %s is %s", unit, state)
	default:
		return fmt.Errorf("the unit %s is %s (%s)", unit, state, load)
	}
}

func (s *systemdClient) property(ctx context.Context, unit, name string) (string, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return "", s.unanswered(ctx, nil, err)
	}
	property, err := conn.GetUnitPropertyContext(ctx, unit, name)
	if reply, ok := errors.AsType[dbus.Error](err); err != nil && (!ok || !slices.Contains(refusals, reply.Name)) {
		return "", s.unanswered(ctx, conn, err)
	}
	s.mu.Lock()
	s.firstSilence = time.Time{}
	s.mu.Unlock()
	if err != nil {
		return "", fmt.Errorf("systemd will not tell of the unit %s: %w", unit, err)
	}
	value, _ := property.Value.Value().(string)
	return value, nil
}

func (s *systemdClient) connect(ctx context.Context) (*systemd.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	s.disconnect()
	if s.closed {
		return nil, dbus.ErrClosed
	}
	dial := s.dial
	if dial == nil {
		dial = systemd.NewWithContext
	}
	// A connection ends with the context that made it, so the probe's own bounds only the handshake.
	lifetime, hangUp := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, hangUp)()
	conn, err := dial(lifetime)
	if err != nil {
		hangUp()
		return nil, err
	}
	s.conn, s.hangUp, s.wasConnected = conn, hangUp, true
	return conn, nil
}

// unanswered skips the probe, unless systemd has been away for long or was never there.
func (s *systemdClient) unanswered(ctx context.Context, conn *systemd.Conn, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	// Given a network error, resultOf would show nothing else.
	if operation, ok := errors.AsType[*net.OpError](cause); ok {
		cause = operation.Err
	}
	if ctx.Err() != nil {
		cause = errors.New("timed out")
		// The bus would count the open question against this connection's quota.
		if conn == s.conn {
			s.disconnect()
		}
	} else if !s.wasConnected {
		return fmt.Errorf("%w over the D-Bus system bus: %w", ErrNoSystemd, cause)
	}
	// Two silences far apart may have had an unseen recovery between them.
	now := time.Now()
	if s.firstSilence.IsZero() || now.Sub(s.lastSilence) > maxSystemdSilence {
		s.firstSilence = now
	}
	s.lastSilence = now
	if now.Sub(s.firstSilence) > maxSystemdSilence {
		return fmt.Errorf("systemd has not answered for %s: %w", maxSystemdSilence, cause)
	}
	return &SkippedError{"systemd does not answer: " + cause.Error()}
}

// The caller holds s.mu.
func (s *systemdClient) disconnect() {
	if s.conn != nil {
		s.hangUp()
		s.conn = nil
	}
}

func (s *systemdClient) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.disconnect()
}
