package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

//go:embed machine.sh
var bootScript []byte

// A Machine is a host that runs systemd, on a throw-away copy of this machine's
// files. It has none of this machine's units or packages, so it starts only a
// journal, and whatever the test installs. The user "lab" may use sudo.
type Machine struct {
	*Host
	systemd *Process
}

// Nothing of the test's environment, such as a proxy, reaches a machine.
var machineEnvironment = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"}

// Boot starts a machine on each host, and returns once all of them are up.
func Boot(hosts ...*Host) []*Machine {
	var machines []*Machine
	for _, host := range hosts {
		machines = append(machines, host.powerOn())
	}
	for _, m := range machines {
		Eventually(m.t, m.isUp)
	}
	return machines
}

func (h *Host) powerOn() *Machine {
	h.t.Helper()
	RequirePrograms(h.t, "systemctl", "dpkg", "sudo")
	script := filepath.Join(h.t.TempDir(), "machine.sh")
	must(h.t, os.WriteFile(script, bootScript, 0o600))
	command := h.Command("bash", script, h.Name, h.t.TempDir())
	command.Env = machineEnvironment
	command.SysProcAttr.Cloneflags = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP
	command.SysProcAttr.UseCgroupFD, command.SysProcAttr.CgroupFD = true, int(h.newCgroup().Fd())
	return &Machine{Host: h, systemd: h.Start(command)}
}

// newCgroup makes the cgroup that the machine sees as the root of all.
func (h *Host) newCgroup() *os.File {
	h.t.Helper()
	mounts := []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}
	found := slices.IndexFunc(mounts, func(mount string) bool {
		var stat unix.Statfs_t
		return unix.Statfs(mount, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
	})
	if found < 0 {
		CannotRun(h.t, "systemd needs cgroup2: mount it on /sys/fs/cgroup")
	}
	top, err := os.MkdirTemp(mounts[found], "lab-")
	must(h.t, err)
	h.t.Cleanup(func() { Eventually(h.t, func() error { return removeCgroup(top) }) })
	cgroup, err := os.Open(top)
	must(h.t, err)
	h.t.Cleanup(func() { cgroup.Close() })
	return cgroup
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(err, syscall.Rmdir(dir))
}

func (m *Machine) isUp() error {
	select {
	case <-m.systemd.ended:
		m.t.Fatalf("%s did not boot: %v", m.Name, m.systemd.err)
	default:
	}
	// Until the boot script has become systemd, its root is still the real one.
	if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", m.systemd.Pid)); string(name) != "systemd\n" {
		return fmt.Errorf("%s is still making its root", m.Name)
	}
	if output, err := m.Try("root", "systemctl is-system-running --wait"); err != nil {
		return fmt.Errorf("systemd on %s: %w: %s", m.Name, err, output)
	}
	return nil
}

// Try runs a bash script as "root" or "lab", in that user's home. The script
// stops at the first command that fails. The result holds both of its streams.
func (m *Machine) Try(user, script string) (string, error) {
	home, arguments := "/root", []string{"--target", strconv.Itoa(m.systemd.Pid), "--all", "--"}
	if user != "root" {
		home, arguments = "/home/"+user, append(arguments, "setpriv", "--reuid", user, "--regid", user, "--clear-groups")
	}
	command := exec.CommandContext(m.t.Context(), "nsenter", append(arguments, "bash", "-e", "-o", "pipefail", "-c", "cd; "+script)...)
	command.Env = append([]string{"HOME=" + home}, machineEnvironment...)
	command.WaitDelay = replyTimeout
	output, err := command.CombinedOutput()
	return string(output), err
}

// Shell runs a script as root, and fails the test if the script does.
func (m *Machine) Shell(script string) string {
	m.t.Helper()
	output, err := m.Try("root", script)
	if err != nil {
		m.t.Fatalf("on %s: %s\n%v:\n%s", m.Name, script, err, output)
	}
	return strings.TrimSpace(output)
}

// WriteFile writes a file of root's in the machine, with the directories above it.
func (m *Machine) WriteFile(name string, content []byte, mode fs.FileMode) {
	m.t.Helper()
	// An absolute link would otherwise lead to the real machine.
	root, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", m.systemd.Pid))
	must(m.t, err)
	defer root.Close()
	name = strings.TrimPrefix(name, "/")
	must(m.t, root.MkdirAll(path.Dir(name), 0o755))
	must(m.t, root.WriteFile(name, content, mode))
}
