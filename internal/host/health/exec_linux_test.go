package health

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

var execBackend = netip.MustParseAddrPort("[::1]:8080")

func writeScript(t *testing.T, path, body string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
}

func execOf(command ...string) topology.Check {
	return topology.Check{Type: "exec", Command: command}
}

func TestExec(t *testing.T) {
	t.Setenv("AGENT_ONLY", "leaked")
	dir := t.TempDir()
	writeScript(t, dir+"/pass", "echo fine")
	writeScript(t, dir+"/tell", `echo "$VIPSMITH_BACKEND_ADDRESS $VIPSMITH_BACKEND_PORT [$AGENT_ONLY] $# $1" >&2; exit 3`)
	writeScript(t, dir+"/shout", `printf 'loud\033\n'; head -c 1000000 /dev/zero; exit 1`)
	writeScript(t, dir+"/hang", "sleep 60")
	m := startMonitor(t, Options{CheckDir: dir})
	expectFirst(t, m, execBackend, execOf("pass"), "")
	expectFirst(t, m, execBackend, execOf("tell", "$PATH; *"), "exit status 3: ::1 8080 [] 1 $PATH; *")
	expectFirst(t, m, execBackend, topology.Check{Type: "exec", Command: []string{"tell"}, Port: 9}, "::1 9 []")
	expectFirst(t, m, execBackend, execOf("shout"), "exit status 1: loud? ???")
	expectFirst(t, m, execBackend, topology.Check{Type: "exec", Command: []string{"hang"}, Timeout: brief}, "timed out after 50ms")
}

func TestExecRunsOnlyProgramsInTheCheckDirectory(t *testing.T) {
	root := t.TempDir()
	dir, alias, outsider := root+"/checks", root+"/alias", root+"/checks-other/program"
	writeScript(t, dir+"/sub/pass", "")
	writeScript(t, outsider, `touch "$0.ran"`)
	if err := errors.Join(
		os.Symlink(dir, alias),
		os.Symlink("sub/pass", dir+"/link"),
		os.Symlink(outsider, dir+"/link-out"),
		os.Symlink("../checks-other", dir+"/dir-out"),
		os.WriteFile(dir+"/data", []byte("#!/bin/sh\n"), 0o600),
		os.WriteFile(dir+"/bare", []byte("true\n"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	m := startMonitor(t, Options{CheckDir: alias})
	for name, failure := range map[string]string{
		"sub/pass":                "",
		"link":                    "",
		dir + "/sub/pass":         "",
		alias + "/sub/pass":       "",
		outsider:                  "outside the check directory",
		root + "/absent":          "outside the check directory",
		"../checks-other/program": `has ".."`,
		"sub/../link":             `has ".."`,
		"link-out":                "links out of",
		"dir-out/program":         "links out of",
		"true":                    "no such file",
		"sub":                     "permission denied",
		"data":                    "permission denied",
		"bare":                    "exec format error",
	} {
		expectFirst(t, m, execBackend, execOf(name), failure)
	}
	expectFirst(t, m, execBackend, execOf(), "no command")
	expectFirst(t, startMonitor(t, Options{}), execBackend, execOf(outsider), "--check-dir")
	expectFirst(t, startMonitor(t, Options{CheckDir: root + "/absent"}), execBackend, execOf("link"), "find the check directory")
	if _, err := os.Stat(outsider + ".ran"); err == nil {
		t.Error("a program outside the directory ran")
	}
}

func TestExecLeavesNoChildBehind(t *testing.T) {
	for name, ending := range map[string]string{"program exits": "exit 0", "probe is ended": "wait"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeScript(t, dir+"/fork", "sleep 120 & echo $! >>pids; "+ending)
			m := startMonitor(t, Options{CheckDir: dir}, model.Watch{Target: targetOf(execBackend, execOf("fork"))})
			pids := func() []string {
				text, _ := os.ReadFile(dir + "/pids")
				return strings.Fields(string(text))
			}
			eventually(t, "the child starts", func() bool { return len(pids()) > 0 })
			if ending == "wait" {
				m.Close()
			}
			eventually(t, "the child is dead", func() bool {
				stat, err := os.ReadFile("/proc/" + pids()[0] + "/stat")
				return err != nil || strings.Contains(string(stat), ") Z ")
			})
		})
	}
}

func TestExecHasItsOwnLimit(t *testing.T) {
	dir := t.TempDir()
	writeScript(t, dir+"/hang", `touch "started-$1"; sleep 120`)
	m := startMonitor(t, Options{CheckDir: dir})
	m.programs.limit = 2
	wanted := []model.Watch{{Target: targetOf(execBackend, topology.Check{Type: "none"})}}
	for _, argument := range []string{"a", "b", "c"} {
		c := execOf("hang", argument)
		c.Timeout = topology.Duration(time.Hour)
		wanted = append(wanted, model.Watch{Target: targetOf(execBackend, c)})
	}
	m.watchOnly(wanted)
	started := func() int { return len(must(filepath.Glob(dir + "/started-*"))) }
	eventually(t, "programs hang while other checks go on", func() bool { return started() >= 2 && m.Counters().Probes >= 10 })
	if got := started(); got != 2 {
		t.Errorf("%d programs run, want 2", got)
	}
}
