package sandbox

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/system/ambient"
	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// worker is the parent's end of one child.
type worker struct {
	limits  Limits
	command *exec.Cmd
	jobs    *gob.Encoder
	results *gob.Decoder
	stderr  firstBytes
}

func startWorker(limits Limits) (*worker, error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	w := &worker{limits: limits}
	w.command = &exec.Cmd{
		Path: program,
		Args: []string{childName, strconv.FormatInt(limits.Memory, 10)},
		// Neither credentials nor CUE's own switches may reach an evaluation.
		Env:    []string{"GOTRACEBACK=none", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR")},
		Stderr: &w.stderr,
	}
	input, err := w.command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := w.command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.jobs, w.results = gob.NewEncoder(input), gob.NewDecoder(bufio.NewReader(output))
	return w, ambient.Start(w.command)
}

func (w *worker) kill() { _ = w.command.Process.Kill() }

func (w *worker) stop() {
	w.kill()
	_ = w.command.Wait() // it was killed
}

var errTimeout = errors.New("timeout")

const (
	splitOrRaise = "look for a comprehension or a recursion that is out of hand; split a large directory, or raise "
	tryCUE       = `run "cue vet -c" on it, and look for a comprehension or a recursion that is out of hand`
)

func (w *worker) evaluate(ctx context.Context, index int, job Job) (schema.Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, w.limits.Timeout, errTimeout)
	defer cancel()
	spare := context.AfterFunc(ctx, w.kill)

	var result schema.Result
	err := w.jobs.Encode(job)
	if err == nil {
		err = w.results.Decode(&result)
	}
	switch killed := !spare(); {
	case !killed && err == nil:
		return result, nil
	case killed && errors.Is(context.Cause(ctx), errTimeout):
		return result, &LimitError{index, fmt.Sprintf("takes longer than %s to evaluate", w.limits.Timeout), splitOrRaise + "--eval-timeout"}
	case killed:
		return result, context.Cause(ctx)
	}

	if w.stop(); errors.Is(err, topology.ErrTooManyNodes) {
		return result, &LimitError{index, "has " + err.Error(), "split the fleet into several repositories"}
	}
	said := string(w.stderr)
	if strings.Contains(said, outOfMemory) || strings.Contains(said, "cannot allocate memory") {
		return result, &LimitError{index, fmt.Sprintf("needs more than %d MiB to evaluate", w.limits.Memory>>20), splitOrRaise + "--eval-memory"}
	}
	said, _, _ = strings.Cut(strings.TrimSpace(said), "\n")
	return result, &LimitError{index, fmt.Sprintf("stopped the evaluator (%s) %s", w.command.ProcessState, said), tryCUE}
}

// firstBytes keeps the start of what a dying child says.
type firstBytes []byte

func (b *firstBytes) Write(text []byte) (int, error) {
	const most = 400
	*b = append(*b, text[:min(len(text), most-len(*b))]...)
	return len(text), nil
}
