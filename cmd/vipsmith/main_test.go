package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var update = flag.Bool("update", false, "rewrite the expected files in the scripts")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"vipsmith": main})
}

// TestScript runs testdata/script. Beside the standard commands, a script has:
//
//	exits STATUS PROGRAM ARG...   like exec, and checks the exact exit status
//	windows FILE...               gives the files a byte-order mark and CRLF line ends
//	[cue], [kubectl]              true if the tool is installed; in CI it must be
func TestScript(t *testing.T) {
	tools, err := filepath.Abs(filepath.Join("..", "..", ".tools", "bin"))
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                filepath.Join("testdata", "script"),
		UpdateScripts:      *update,
		RequireUniqueNames: true,
		Cmds:               map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "windows": saveAsWindows},
		Condition:          func(name string) (bool, error) { return hasTool(tools, name) },
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", env.Getenv("PATH")+string(filepath.ListSeparator)+tools)
			env.Vars = append(env.Vars,
				"HOME="+filepath.Join(env.WorkDir, ".home"),
				"CUE_REGISTRY=none",
				// By default, the race detector sleeps for a second at each exit.
				"GORACE=atexit_sleep_ms=0",
				"GIT_CEILING_DIRECTORIES="+filepath.Dir(env.WorkDir),
				"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull,
				"GIT_AUTHOR_NAME=author", "GIT_AUTHOR_EMAIL=author@example.com", "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z",
				"GIT_COMMITTER_NAME=author", "GIT_COMMITTER_EMAIL=author@example.com", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
				"GIT_CONFIG_COUNT=2",
				"GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main",
				"GIT_CONFIG_KEY_1=maintenance.auto", "GIT_CONFIG_VALUE_1=false",
			)
			return nil
		},
	})
}

func hasTool(tools, name string) (bool, error) {
	if name != "cue" && name != "kubectl" {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	_, err := exec.LookPath(name)
	if err != nil {
		_, err = exec.LookPath(filepath.Join(tools, name))
	}
	if err != nil && os.Getenv("CI") != "" {
		return false, fmt.Errorf("%s is missing: run \"make test-tools\"", name)
	}
	return err == nil, nil
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits STATUS PROGRAM ARG...")
	}
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec(args[1], args[2:]...)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit status %d, want %d", got, want)
	}
}

func saveAsWindows(ts *testscript.TestScript, negated bool, files []string) {
	if negated || len(files) == 0 {
		ts.Fatalf("usage: windows FILE...")
	}
	for _, file := range files {
		text := "\uFEFF" + strings.ReplaceAll(ts.ReadFile(file), "\n", "\r\n")
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o644))
	}
}
