//go:build !linux

package health

import (
	"context"
	"errors"
	"net"
	"os/exec"
)

// The agent runs only on Linux. These let the other commands build elsewhere.

func descriptorLimit() int { return 1024 }

func growBuffers(net.PacketConn) {}

func runAndKill(context.Context, *exec.Cmd) error {
	return errors.New("exec checks need Linux")
}
