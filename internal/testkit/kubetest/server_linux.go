// Package kubetest starts real API servers on loopback, for tests. Nothing in it
// reads the user's kubeconfig.
package kubetest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// A Server is a kube-apiserver with its etcd, and no controllers.
type Server struct {
	Admin Access
	// Client is the administrator's.
	Client *kube.Client
	// Stop ends the server before the test does.
	Stop func()
	dir  string
}

// Path returns the absolute path of a file of this repository.
func Path(name string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", name)
}

// Start returns once the server is ready.
func Start(t testing.TB) *Server {
	t.Helper()
	lab.RequirePrograms(t, "kube-apiserver", "etcd", "kubectl", "openssl", "curl")
	s, port := &Server{dir: t.TempDir()}, freePorts(t)
	var output bytes.Buffer
	script := exec.Command(Path("scripts/apiserver"), s.dir)
	script.Env = append(s.environment(), "PORT="+strconv.Itoa(port))
	script.Stderr, script.SysProcAttr = &output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	must(t, script.Start())
	ended := make(chan struct{})
	go func() {
		_ = script.Wait() // it never ends well
		close(ended)
	}()
	s.Stop = sync.OnceFunc(func() {
		_ = script.Process.Signal(syscall.SIGTERM) // it may have ended
		<-ended
	})
	t.Cleanup(s.Stop)

	for _, err := os.Stat(s.kubeconfig()); err != nil; _, err = os.Stat(s.kubeconfig()) {
		select {
		case <-ended:
			t.Fatalf("the API server did not start:\n%s", &output)
		case <-time.After(50 * time.Millisecond):
		}
	}
	tokens, err := os.ReadFile(filepath.Join(s.dir, "tokens.csv"))
	must(t, err)
	token, _, _ := strings.Cut(string(tokens), ",")
	s.Admin = Access{Address: loopback(port), Token: token, caFile: filepath.Join(s.dir, "certs", "apiserver.crt")}
	s.Client, err = kube.NewKubeconfig(s.kubeconfig(), time.Minute).Client("")
	must(t, err)
	// The server makes this namespace a moment after it is ready.
	lab.Eventually(t, func() error {
		_, err := s.Try("", "get", "namespace", "default")
		return err
	})
	return s
}

func (s *Server) kubeconfig() string { return filepath.Join(s.dir, "kubeconfig") }

func (s *Server) environment() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir}
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// freePorts returns the first of three, below those that the kernel hands out.
func freePorts(t testing.TB) int {
	isFree := func(port int) bool {
		listener, err := net.Listen("tcp", loopback(port))
		return err == nil && listener.Close() == nil
	}
	for range 100 {
		if port := 20000 + 3*rand.N(4000); isFree(port) && isFree(port+1) && isFree(port+2) {
			return port
		}
	}
	t.Fatal("found no free ports")
	return 0
}

// Try runs kubectl as the administrator, and returns its standard output.
func (s *Server) Try(input string, args ...string) (string, error) {
	var failure bytes.Buffer
	command := exec.Command("kubectl", append([]string{"--kubeconfig", s.kubeconfig()}, args...)...)
	command.Env, command.Stdin, command.Stderr = s.environment(), strings.NewReader(input), &failure
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &failure)
	}
	return string(output), nil
}

// Kubectl is Try with no input, for a command that must work.
func (s *Server) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	output, err := s.Try("", args...)
	must(t, err)
	return output
}

// Apply creates or replaces the objects of a manifest, as another manager would.
func (s *Server) Apply(t testing.TB, manifest string) {
	t.Helper()
	_, err := s.Try(manifest, "apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-")
	must(t, err)
}

// Namespaces creates namespaces.
func (s *Server) Namespaces(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		namespace := &kube.Object{Object: map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": name}}}
		_, err := s.Client.Apply(t.Context(), kube.Resource{Version: "v1", Resource: "namespaces"}, namespace)
		must(t, err)
	}
}

// Account returns the access of a service account that exists.
func (s *Server) Account(t testing.TB, namespace, name string) Access {
	t.Helper()
	access := s.Admin
	access.Token = strings.TrimSpace(s.Kubectl(t, "create", "token", name, "--namespace", namespace))
	return access
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
