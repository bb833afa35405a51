package kubetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// Vipsmith is the path of a built binary.
type Vipsmith string

// Build builds the binary for the length of the test.
func Build(t testing.TB) Vipsmith {
	t.Helper()
	path := filepath.Join(t.TempDir(), "vipsmith")
	build := exec.Command("go", "build", "-C", Path("."), "-o", path, "./cmd/vipsmith")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return Vipsmith(path)
}

// Command prepares a run in a directory. Its environment leads to no cluster.
func (v Vipsmith) Command(dir string, args ...string) *exec.Cmd {
	command := exec.Command(string(v), args...)
	command.Dir, command.Env = dir, []string{"HOME=" + filepath.Dir(string(v))}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}
