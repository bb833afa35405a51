package health

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/system/ambient"
)

// runAndKill runs a command until it exits or ctx ends, then kills its process group.
func runAndKill(ctx context.Context, command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := ambient.Start(command); err != nil {
		return err
	}
	pid, exited := command.Process.Pid, make(chan struct{})
	go func() {
		defer close(exited)
		awaitExit(pid)
	}()
	var interrupted error
	select {
	case <-exited:
	case <-ctx.Done():
		interrupted = ctx.Err()
	}
	// Either may find nothing to kill. The second is for a program that left its group.
	_ = unix.Kill(-pid, unix.SIGKILL)
	_ = command.Process.Kill()
	<-exited
	return cmp.Or(interrupted, command.Wait())
}

// awaitExit does not reap the process, so its number cannot go to another's
// group before that is killed.
func awaitExit(pid int) {
	var info unix.Siginfo
	for {
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}
