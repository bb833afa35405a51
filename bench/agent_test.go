//go:build bench && (network || kernel) && linux

package bench

import (
	"os"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func vipsmithBinary(b *testing.B) string {
	b.Helper()
	path := os.Getenv("E2E_VIPSMITH")
	if path == "" {
		b.Fatal("E2E_VIPSMITH names no binary: run scripts/kernel-tests")
	}
	return path
}

// runningAgent polls only when it is told to.
type runningAgent struct {
	*lab.Process
	b        *testing.B
	stateDir string
}

func startAgent(b *testing.B, host *lab.Host, stateDir string, flags ...string) runningAgent {
	args := append([]string{"agent", "--host", host.Name, "--state-dir", stateDir, "--interval", "1h", "--resync", "1h"}, flags...)
	return runningAgent{host.Start(host.Command(vipsmithBinary(b), args...)), b, stateDir}
}

// sync returns once the newest commit is applied.
func (a runningAgent) sync() {
	a.b.Helper()
	var reply *control.Reply
	lab.Eventually(a.b, func() (err error) {
		reply, err = control.Call(a.b.Context(), a.stateDir, model.Request{Command: model.SyncCommand})
		return err
	})
	if reply.Error != "" {
		a.b.Fatal(reply.Error)
	}
}

func (a runningAgent) counters() model.AgentCounters {
	a.b.Helper()
	reply, err := control.Call(a.b.Context(), a.stateDir, model.Request{Command: model.StatusCommand})
	succeed(a.b, err)
	return reply.Status.Counters
}
