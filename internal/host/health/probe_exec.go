package health

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"strconv"
	"time"
)

const (
	programPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// outputGrace bounds the wait for a child that left the process group with
	// the program's output still open.
	outputGrace = time.Second
)

func probeExec(ctx context.Context, address netip.AddrPort, c *check, checkDir string) error {
	if len(c.Command) == 0 {
		return errors.New("the check has no command")
	}
	dir, program, err := FindProgram(checkDir, c.Command[0])
	if err != nil {
		return err
	}
	var output outputHead
	command := &exec.Cmd{
		Path: program,
		Args: c.Command,
		Dir:  dir,
		Env: []string{
			"PATH=" + programPath,
			"VIPSMITH_BACKEND_ADDRESS=" + address.Addr().String(),
			"VIPSMITH_BACKEND_PORT=" + strconv.Itoa(int(address.Port())),
		},
		Stdout:    &output,
		Stderr:    &output,
		WaitDelay: outputGrace,
	}
	err = runAndKill(ctx, command)
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if said := bytes.TrimSpace(output.kept); len(said) > 0 {
		return fmt.Errorf("%w: %s", err, said)
	}
	return err
}

// outputHead keeps the start of what is written, and discards the rest.
type outputHead struct{ kept []byte }

func (o *outputHead) Write(p []byte) (int, error) {
	o.kept = append(o.kept, p[:min(len(p), maxReasonLength-len(o.kept))]...)
	return len(p), nil
}
