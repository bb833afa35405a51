package health

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// RunHook runs a program of the check directory until it exits, or kills its process group when ctx ends.
// Unlike a probe, it may leave a daemon behind.
func RunHook(ctx context.Context, checkDir string, words, environment []string) error {
	if checkDir == "" {
		return errors.New("hooks are off on this host; start the agent with --check-dir")
	}
	dir, program, err := FindProgram(checkDir, words[0])
	if err != nil {
		return err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	said := make(chan []byte, 1)
	go func() {
		defer reader.Close()
		head, _ := io.ReadAll(io.LimitReader(reader, 256))
		said <- bytes.TrimSpace(head)
		_, _ = io.Copy(io.Discard, reader) // a daemon may go on writing
	}()
	command := &exec.Cmd{Path: program, Args: words, Dir: dir, Env: append(environment, "PATH="+programPath), Stdout: writer, Stderr: writer}
	err = runDetached(ctx, command)
	_ = writer.Close()
	if err == nil {
		return nil
	}
	select {
	case output := <-said:
		if len(output) > 0 {
			err = fmt.Errorf("%w: %s", err, output)
		}
	case <-time.After(outputGrace):
	}
	return err
}
