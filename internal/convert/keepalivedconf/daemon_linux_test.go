//go:build network || kernel

package keepalivedconf_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
	return path
}

// startKeepalived runs one of keepalived's halves, "--vrrp" or "--check".
func startKeepalived(t *testing.T, host *lab.Host, half, config string) {
	t.Helper()
	lab.RequirePrograms(t, "keepalived")
	dir := t.TempDir()
	host.Start(host.Command("keepalived", half, "--dont-fork", "--log-console", "--no-syslog", "--dont-respawn",
		"--use-file", writeFile(t, filepath.Join(dir, "keepalived.conf"), config, 0o600),
		"--pid", filepath.Join(dir, "main"), "--vrrp_pid", filepath.Join(dir, "vrrp"), "--checkers_pid", filepath.Join(dir, "check")))
}
