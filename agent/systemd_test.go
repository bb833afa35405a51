//go:build unix

package agent

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/status"
)

func TestTheWatchdogIsFedOnlyWhileTheLoopTurns(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "n")
	systemd, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", socket)
	t.Setenv("WATCHDOG_USEC", "30000")
	config := Config{Host: "gw", Sources: []string{t.TempDir()}}.withDefaults()
	poller := newPoller(config, &heap{})
	a := &agent{log: config.Logger, poller: poller, failover: &failover{}}
	a.published.Store(&view{applied: &state.Applied{}, report: status.Status{Rejected: &status.Rejection{Commit: status.Commit{Commit: "x\nMAINPID=1"}}}})
	a.heartbeat.Store(new(time.Now()))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go a.tellSystemd(ctx)

	await := func(want string) {
		t.Helper()
		_ = systemd.SetReadDeadline(time.Now().Add(time.Minute))
		for buffer, last := make([]byte, 1000), ""; last != want; {
			n, _, err := systemd.ReadFrom(buffer)
			if err != nil {
				t.Fatalf("%v; the last message was %q, want %q", err, last, want)
			}
			last = string(buffer[:n])
		}
	}
	const headline = `STATUS=nothing applied yet; rejected x\nMAINPID=1: see "vipsmith status"`
	await(headline + "\nREADY=1\nWATCHDOG=1")
	a.heartbeat.Store(new(time.Now().Add(-2 * stuckAfter)))
	await(headline)
	stop()
	await("STOPPING=1")
}
