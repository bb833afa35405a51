package dataplane

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/vipsmith/vipsmith/internal/convert/keepalived"
)

// keepalivedSyncs reports whether a running keepalived may be the owner of the sync daemons.
func keepalivedSyncs() bool {
	return slices.ContainsFunc(keepalived.Running(), func(d keepalived.Daemon) bool { return d.Syncs || d.Err != nil }) ||
		slices.ContainsFunc([]string{"/run/keepalived.pid", "/run/keepalived/keepalived.pid"}, runsHidden)
}

// runsHidden reports whether a PID file names a live process that /proc does not show, as under systemd's ProtectProc.
func runsHidden(pidFile string) bool {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return errors.Is(err, fs.ErrPermission)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 0 {
		return false
	}
	if _, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm"); err == nil {
		return false
	}
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only frees a handle
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
