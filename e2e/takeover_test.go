//go:build kernel

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/lab"
	"github.com/vipsmith/vipsmith/internal/vrrp"
)

const keepalivedSite = `
vrrp_instance front {
    interface eth0
    virtual_router_id 51
    priority 150
    virtual_ipaddress {
        192.0.2.100
    }
}
virtual_server 192.0.2.100 80 {
    lb_algo wrr
    lb_kind NAT
    protocol TCP
    real_server 10.1.0.1 8080 {
        weight 3
        TCP_CHECK {
            connect_timeout 20
        }
    }
    real_server 10.1.0.2 8080 {
    }
}
virtual_server 192.0.2.100 53 {
    lb_algo rr
    lb_kind NAT
    protocol UDP
    persistence_timeout 30
    real_server 10.1.0.1 8080 {
    }
}
`

// These are the steps of docs/migration.md.
func TestTakingOverFromKeepalivedLosesNoConnection(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "keepalived")
	s, dir := newSite(t, "http"), t.TempDir()
	s.Forward()
	s.backend(1)
	s.backend(2)
	config := filepath.Join(dir, "keepalived.conf")
	must(t, os.WriteFile(config, []byte(keepalivedSite), 0o600))
	pidFiles := []string{filepath.Join(dir, "pid"), filepath.Join(dir, "vrrp.pid"), filepath.Join(dir, "checkers.pid")}
	s.Start(s.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--use-file", config,
		"--pid", pidFiles[0], "--vrrp_pid", pidFiles[1], "--checkers_pid", pidFiles[2]))
	s.awaitAddress(vip, true)
	finish, before := s.keepAsking(), s.rules()

	s.repository.Remove("layers")
	imported := run(t, exec.Command(binary(t), "import", "keepalived", config, "--gateway", "gw=192.0.2.2", "--strict")).exits(0)
	s.repository.Write("layers/10-base/site.cue", imported.stdout)
	s.repository.vipsmith("lock").exits(0)
	s.repository.Commit("Import the site")
	expect(t, "what a dry run would change", s.once("--dry-run").exits(0).stdout, "")

	// All are stopped before any is killed, so that none cleans up after another.
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, file := range pidFiles {
			text, err := os.ReadFile(file)
			must(t, err)
			pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
			must(t, err)
			_ = syscall.Kill(pid, signal) // a child may have gone with its parent
		}
	}
	s.start()
	expect(t, "writes", s.awaitRole(vrrp.Master).Counters.Writes, 0)
	expect(t, "the table", s.rules(), before)
	finish()
}
