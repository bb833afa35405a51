package sandbox

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const asParent = "SANDBOX_TEST_PARENT"

func TestNoChildOutlivesItsParent(t *testing.T) {
	if os.Getenv(asParent) != "" {
		keepAChildBusy(t)
		return
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), asParent+"=1")
	output, err := parent.StdoutPipe()
	must(t, err)
	_, err = parent.StdinPipe()
	must(t, err)
	must(t, parent.Start())
	var pid int
	_, err = fmt.Fscan(output, &pid)
	must(t, err)
	child, err := unix.PidfdOpen(pid, 0)
	must(t, err)
	defer unix.Close(child)

	must(t, parent.Process.Kill())
	_ = parent.Wait() // it was killed
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(child), Events: unix.POLLIN}}, 1000); ended > 0 {
			return
		}
	}
	t.Errorf("the child is still running; killing it gives: %v", unix.PidfdSendSignal(child, unix.SIGKILL, nil, 0))
}

func keepAChildBusy(t *testing.T) {
	w, err := startWorker(DefaultLimits)
	must(t, err)
	defer w.stop()
	_, err = w.evaluate(t.Context(), 0, jobOf(""))
	must(t, err)
	must(t, w.jobs.Encode(jobOf(endless)))
	fmt.Println(w.command.Process.Pid)
	_, err = io.Copy(io.Discard, os.Stdin)
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
