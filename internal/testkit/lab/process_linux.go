package lab

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Command prepares a program to run inside the host. The process is the program
// itself, so signals reach it. It is killed when the test ends, or dies.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(h.t.Context(), "nsenter", append([]string{"--net=" + h.Path(), "--", program}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// Run runs a program inside the host, and returns its standard output. It fails
// the test if the program does.
func (h *Host) Run(program string, args ...string) string {
	h.t.Helper()
	var diagnostics bytes.Buffer
	command := exec.CommandContext(h.t.Context(), program, args...)
	command.Stderr = &diagnostics
	var output []byte
	err := h.Do(func() (err error) {
		output, err = command.Output()
		return err
	})
	if err != nil {
		h.t.Fatalf("%s %s on %s: %v\n%s%s", program, strings.Join(args, " "), h.Name, err, output, &diagnostics)
	}
	return string(output)
}

// Process is a program that runs in the background.
type Process struct {
	*os.Process
	output lockedBuffer
	ended  chan struct{}
	err    error
}

// Start runs the result of Command in the background. When the test ends, it
// kills the process with its children, and logs its output if the test failed.
func (h *Host) Start(command *exec.Cmd) *Process {
	h.t.Helper()
	process := &Process{ended: make(chan struct{})}
	command.Stdout, command.Stderr = &process.output, &process.output
	command.SysProcAttr.Setpgid = true
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = replyTimeout // an orphan may hold the output open
	started := make(chan error)
	go func() {
		// Pdeathsig comes when the parent's thread ends, and VRRP ends the threads that it takes.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		started <- command.Start()
		process.err = command.Wait()
		close(process.ended)
	}()
	must(h.t, <-started)
	process.Process = command.Process
	h.t.Cleanup(func() {
		<-process.ended
		if h.t.Failed() {
			h.t.Logf("output of %s on %s:\n%s", command, h.Name, process.Output())
		}
	})
	return process
}

// Output is what the process has written so far, to both of its streams.
func (p *Process) Output() string { return p.output.String() }

// Wait waits for the process to end, and returns what exec.Cmd.Wait does.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

type lockedBuffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.buffer.String()
}
