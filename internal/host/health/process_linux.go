package health

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/system/ambient"
)

// runAndKill runs a command until it exits or ctx ends, then kills its process group.
func runAndKill(ctx context.Context, command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer held.Close()
	command.ExtraFiles = []*os.File{lifeline}
	if err = programs.start(command); err == nil {
		defer programs.forget(command.Process.Pid)
		killGroupAtHangup(lifeline, command.Process.Pid)
	}
	_ = lifeline.Close()
	if err != nil {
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

// killGroupAtHangup has the kernel kill a process group when a pipe that it reads loses its
// writer. So a program and its children end with this process, even after a SIGKILL.
func killGroupAtHangup(pipe *os.File, group int) {
	for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		_, _ = unix.FcntlInt(pipe.Fd(), setting[0], setting[1]) // it may have ended already
	}
}

// programs are the check programs that someone waits for.
var programs = reaper{running: map[int]bool{}}

// A reaper collects the orphans of check programs, which a process with ID 1 inherits.
type reaper struct {
	mutex   sync.Mutex
	running map[int]bool
	once    sync.Once
}

func (r *reaper) start(command *exec.Cmd) error {
	if os.Getpid() == 1 {
		r.once.Do(func() { go r.reap() })
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	err := ambient.Start(command)
	if err == nil {
		r.running[command.Process.Pid] = true
	}
	return err
}

func (r *reaper) forget(pid int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	delete(r.running, pid)
}

// reap leaves alone the children in our own process group, since those have their own waiters.
func (r *reaper) reap() {
	ends := make(chan os.Signal, 1)
	signal.Notify(ends, unix.SIGCHLD)
	for ; ; <-ends {
		entries, _ := os.ReadDir("/proc")
		r.mutex.Lock()
		for _, entry := range entries {
			pid, _ := strconv.Atoi(entry.Name())
			if group, err := unix.Getpgid(pid); pid > 1 && err == nil && group != unix.Getpgrp() && !r.running[pid] {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // it may still run, or be another's child
			}
		}
		r.mutex.Unlock()
	}
}
