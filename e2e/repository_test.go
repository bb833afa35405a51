//go:build kernel || network

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func binary(t testing.TB) string {
	t.Helper()
	path := os.Getenv("E2E_VIPSMITH")
	if path == "" {
		lab.CannotRun(t, "E2E_VIPSMITH names no binary: run scripts/kernel-tests")
	}
	return path
}

// result is a command that has ended.
type result struct {
	t              testing.TB
	command        string
	stdout, stderr string
	exit           int
}

func run(t testing.TB, command *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return result{t, strings.Join(command.Args, " "), stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// exits checks the exit status, and that the output has each of the words.
func (r result) exits(status int, words ...string) result {
	r.t.Helper()
	if err := contains(r.stdout+r.stderr, words...); err != nil || r.exit != status {
		r.t.Fatalf("%s: exit status %d, want %d with %q:\n%s%s", r.command, r.exit, status, words, r.stdout, r.stderr)
	}
	return r
}

func contains(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("no %q in:\n%s", word, text)
		}
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// repository is a topology repository whose documents are in layers/10-base.
type repository struct {
	*gittest.Repository
	t testing.TB
}

func newRepository(t testing.TB) repository {
	return repository{gittest.New(t), t}
}

func (r repository) write(name, body string) {
	r.Write("layers/10-base/"+name+".cue", "package topology\n\n"+body+"\n")
}

// push replaces one document, and commits. For a server that is a push.
func (r repository) push(name, body string) string {
	r.write(name, body)
	return r.Commit("Change " + name)
}

func (r repository) vipsmith(args ...string) result {
	r.t.Helper()
	return run(r.t, exec.Command(binary(r.t), append(args, "--source", r.Dir)...))
}
