//go:build unix

package agent

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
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
	a := idleAgent(t, t.TempDir(), &slowKernel{})
	a.dispatch(t.Context(), model.Polled{Candidate: &model.Candidate{Revision: model.Revision{Commit: "x\nMAINPID=1"}, Rejection: errors.New("no")}})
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
	const headline = `STATUS=nothing applied yet; x\nMAINPID=1 is rejected: see "vipsmith status"`
	await(headline + "\nREADY=1\nWATCHDOG=1")
	a.heartbeat.Store(new(time.Now().Add(-2 * stuckAfter)))
	await(headline)
	stop()
	await("STOPPING=1")
}
