//go:build kernel || network

package installed

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// site is what the tutorial asks its reader to bring.
type site struct {
	t                     *testing.T
	segment               *lab.Segment
	workstation, gw1, gw2 *lab.Machine
	machines              map[string]*lab.Machine
	web1                  *lab.Host
}

const (
	packageFile = "/home/lab/vipsmith_0.0.0_linux_" + runtime.GOARCH + ".deb"
	gitAddress  = "192.0.2.9"
	gitToken    = "YOUR-TOKEN"
)

func newSite(t *testing.T) *site {
	lab.RequireIPVS(t)
	lab.RequirePrograms(t, "git", "curl")
	deb, err := os.ReadFile(os.Getenv("E2E_DEB"))
	if err != nil {
		lab.CannotRun(t, "E2E_DEB names no package: run scripts/kernel-tests")
	}
	segment := lab.NewSegment(t)
	s := &site{t: t, segment: segment, machines: map[string]*lab.Machine{}, web1: segment.NewHost("web-1", "192.0.2.11/24")}
	s.web1.Serve("http", ":8080")
	segment.NewHost("web-2", "192.0.2.12/24").Serve("http", ":8080")
	authority := serveGit(t, segment.NewHost("git", gitAddress+"/24"))

	machines := lab.Boot(
		segment.NewHost("workstation", "192.0.2.50/24"),
		segment.NewHost("gw-1", "192.0.2.2/24", "2001:db8::2/64"),
		segment.NewHost("gw-2", "192.0.2.3/24", "2001:db8::3/64"))
	s.workstation, s.gw1, s.gw2 = machines[0], machines[1], machines[2]
	for _, m := range machines {
		s.machines[m.Name] = m
		m.WriteFile(packageFile, deb, 0o644)
		// "make dist" leaves another architecture's package beside it.
		m.WriteFile("/home/lab/vipsmith_0.0.0_linux_other.deb", nil, 0o644)
		m.WriteFile("/etc/hosts", fmt.Appendf(nil, "127.0.0.1 localhost %s\n%s git.example.com\n", m.Name, gitAddress), 0o644)
		m.WriteFile("/etc/ssl/certs/ca-certificates.crt", authority, 0o644)
	}
	s.workstation.WriteFile("/home/lab/.gitconfig", []byte("[user]\nname = lab\nemail = lab@example.com\n"), 0o644)
	s.workstation.WriteFile("/home/lab/.netrc", []byte("machine git.example.com login lab password "+gitToken+"\n"), 0o644)
	return s
}

// serveGit serves an empty https://git.example.com/lb.git, and returns the certificate to trust.
func serveGit(t *testing.T, host *lab.Host) []byte {
	dir := t.TempDir()
	host.Run("git", "init", "--quiet", "--bare", "--initial-branch", "main", filepath.Join(dir, "lb.git"))
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=lab"}}
	server := &httptest.Server{Listener: host.Listen("tcp", ":443"), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != gitToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// expect checks the whole output of a script that root runs.
func (s *site) expect(m *lab.Machine, script, want string) {
	s.t.Helper()
	if got := m.Shell(script); got != want {
		s.t.Fatalf("on %s: %s\ngot:\n%s\nwant:\n%s", m.Name, script, got, want)
	}
}

// await repeats a script of root's until it succeeds, and prints each of the words.
func (s *site) await(m *lab.Machine, script string, words ...string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		output, err := m.Try("root", script)
		for _, word := range words {
			if err == nil && !strings.Contains(output, word) {
				err = fmt.Errorf("no %q", word)
			}
		}
		if err != nil {
			return fmt.Errorf("on %s: %s\n%w:\n%s", m.Name, script, err, output)
		}
		return nil
	})
}

// awaitHolder waits until the one gateway holds each address, and the other does not.
func (s *site) awaitHolder(holder, other *lab.Machine, addresses ...string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		for _, address := range addresses {
			if !holder.Holds(address) || other.Holds(address) {
				return fmt.Errorf("%s is not the only holder of %s", holder.Name, address)
			}
		}
		return nil
	})
}

// logJournalsOnFailure must be deferred, since the machines end with the test's context.
func (s *site) logJournalsOnFailure() {
	if !s.t.Failed() {
		return
	}
	for name, m := range s.machines {
		journal, _ := m.Try("root", "journalctl --no-pager --lines 50")
		s.t.Logf("journal of %s:\n%s", name, journal)
	}
}
