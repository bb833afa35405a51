package kernel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/system/namespace"
)

// Sysctl reads a network setting. Its name has slashes, as in
// "net/ipv4/vs/conntrack", because an interface's name may have dots.
func (n *Network) Sysctl(ctx context.Context, name string) (value string, err error) {
	err = n.withSysctl(ctx, name, func(path string) error {
		value, err = readSysctl(path)
		return err
	})
	return value, err
}

// SetSysctl returns the value that the setting had. It writes only a different
// one, so it succeeds on a read-only /proc/sys that is already right.
func (n *Network) SetSysctl(ctx context.Context, name, value string) (previous string, err error) {
	err = n.withSysctl(ctx, name, func(path string) error {
		if previous, err = readSysctl(path); err != nil || previous == value {
			return err
		}
		return os.WriteFile(path, []byte(value), 0)
	})
	return previous, err
}

// SysctlIsWritable reports whether a setting exists, and could be set by a process with the privilege.
func (n *Network) SysctlIsWritable(ctx context.Context, name string) bool {
	return n.withSysctl(ctx, name, func(path string) error {
		info, err := os.Stat(path)
		if err == nil && (info.Mode()&0o200 == 0 || errors.Is(unix.Access(path, unix.W_OK), unix.EROFS)) {
			return unix.EROFS
		}
		return err
	}) == nil
}

// readSysctl separates the numbers of a list with spaces, where the kernel has tabs.
func readSysctl(path string) (string, error) {
	content, err := os.ReadFile(path)
	return strings.Join(strings.Fields(string(content)), " "), err
}

func (n *Network) withSysctl(ctx context.Context, name string, use func(path string) error) error {
	if !fs.ValidPath(name) || !strings.HasPrefix(name, "net/") {
		return fmt.Errorf(`sysctl %q: give a name such as "net/ipv4/ip_forward"`, name)
	}
	err := n.whileOpen(ctx, func() error {
		return namespace.Do(n.namespace, func() error { return use("/proc/sys/" + name) })
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		err = refusal{"this kernel has no such setting: load its module, or create its interface", err}
	case errors.Is(err, unix.EROFS):
		err = refusal{"/proc/sys is read-only here: set it on the host, or mount /proc/sys writable", err}
	case errors.Is(err, fs.ErrPermission):
		err = ErrNoPrivilege
	}
	return fmt.Errorf("sysctl %s: %w", name, err)
}

// TotalMemory is the machine's, in bytes.
func TotalMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                          // it fails only on a bad pointer
	return uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // its type differs on 32 bits
}
