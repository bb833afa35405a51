//go:build kernel || network

package kernel_test

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// expectNoPrivilege calls f inside the host, on a thread without CAP_NET_ADMIN.
func expectNoPrivilege(t *testing.T, host *lab.Host, f func() error) {
	t.Helper()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	must(t, unix.Capget(&header, &held[0]))
	reduced := held
	reduced[0].Effective &^= 1 << unix.CAP_NET_ADMIN
	must(t, unix.Capset(&header, &reduced[0]))
	err := host.Do(f)
	must(t, unix.Capset(&header, &held[0]))
	if !errors.Is(err, kernel.ErrNoPrivilege) {
		t.Errorf("without privilege: %v", err)
	}
}
