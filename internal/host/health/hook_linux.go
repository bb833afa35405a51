package health

import (
	"context"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// runDetached is runAndKill for a program whose children may outlive it.
func runDetached(ctx context.Context, command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := programs.start(command); err != nil {
		return err
	}
	pid, killed := command.Process.Pid, make(chan struct{})
	defer programs.forget(pid)
	spare := context.AfterFunc(ctx, func() {
		_ = unix.Kill(-pid, unix.SIGKILL)
		_ = command.Process.Kill() // it may have left its group
		close(killed)
	})
	awaitExit(pid)
	if spare() {
		return command.Wait()
	}
	<-killed
	_ = command.Wait()
	return context.Cause(ctx)
}
