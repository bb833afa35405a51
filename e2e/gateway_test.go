//go:build kernel || network

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// gateway is a host that runs the agent, under the host's name.
type gateway struct {
	*lab.Host
	t        testing.TB
	stateDir string
	// flags go to every run of the agent.
	flags   []string
	process *lab.Process
	// release is the binary that launch starts, if not this one. It gets the variables of env too.
	release string
	env     []string
	// dir is the agent's working directory.
	dir string
}

func newGateway(t testing.TB, host *lab.Host, source string, flags ...string) *gateway {
	return &gateway{Host: host, t: t, stateDir: t.TempDir(), flags: append([]string{"--host", host.Name, "--source", source}, flags...)}
}

// serveGit serves a repository on a host's own loopback, over "http" or "ssh".
// It returns the flags that an agent needs beside the URL.
func serveGit(host *lab.Host, r repository, scheme string) (*gittest.Server, []string) {
	options := gittest.ServerOptions{Listener: host.Listen("tcp", "127.0.0.1:0")}
	if scheme == "ssh" {
		server := r.StartSSH(options)
		return server, []string{"--ssh-key", server.SSHKeyFile, "--known-hosts", server.KnownHostsFile}
	}
	options.Token = token
	server := r.StartHTTP(options)
	return server, []string{"--token-file", server.TokenFile}
}

const token = "s3cret-t0ken"

func (g *gateway) vipsmith(args ...string) result {
	g.t.Helper()
	return run(g.t, g.Command(binary(g.t), append(args, "--state-dir", g.stateDir)...))
}

func (g *gateway) once(flags ...string) result {
	g.t.Helper()
	return g.vipsmith(slices.Concat([]string{"agent", "--once"}, g.flags, flags)...)
}

// launch starts an agent that polls and looks for drift only when the flags say so.
func (g *gateway) launch(flags ...string) {
	g.t.Helper()
	args := slices.Concat([]string{"agent", "--state-dir", g.stateDir, "--interval", "1h", "--resync", "1h"}, g.flags, flags)
	command := g.Command(cmp.Or(g.release, binary(g.t)), args...)
	command.Env, command.Dir = append(os.Environ(), g.env...), g.dir
	g.process = g.Start(command)
}

// start is launch, and waits for the first poll.
func (g *gateway) start(flags ...string) *status.Status {
	g.t.Helper()
	g.launch(flags...)
	return g.await("a first poll", func(s *status.Status) bool { return s.LastAttempt != nil })
}

func (g *gateway) stop() {
	g.t.Helper()
	must(g.t, g.process.Signal(syscall.SIGTERM))
	must(g.t, g.process.Wait())
}

func (g *gateway) kill() {
	g.t.Helper()
	must(g.t, g.process.Kill())
	_ = g.process.Wait()
}

// call reaches the agent without the cost of starting a process.
func (g *gateway) call(request model.Request) *control.Reply {
	g.t.Helper()
	reply, err := control.Call(g.t.Context(), g.stateDir, request)
	must(g.t, err)
	return reply
}

// sync polls, and expects the newest commit to be applied.
func (g *gateway) sync() {
	g.t.Helper()
	if reply := g.call(model.Request{Command: model.SyncCommand}); reply.Error != "" {
		g.t.Fatalf("sync on %s: %s", g.Name, reply.Error)
	}
}

// syncFails polls, and expects a refusal with each of the words.
func (g *gateway) syncFails(words ...string) {
	g.t.Helper()
	reply := g.call(model.Request{Command: model.SyncCommand})
	if reply.Error == "" {
		g.t.Fatalf("sync on %s succeeded: %q", g.Name, reply.Messages)
	}
	must(g.t, contains(reply.Error, words...))
}

func (g *gateway) status() *status.Status {
	g.t.Helper()
	return g.call(model.Request{Command: model.StatusCommand}).Status
}

func (g *gateway) await(what string, holds func(*status.Status) bool) (s *status.Status) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		reply, err := control.Call(g.t.Context(), g.stateDir, model.Request{Command: model.StatusCommand})
		if err != nil {
			return err
		}
		if s = reply.Status; !holds(s) {
			text, _ := json.Marshal(s)
			return fmt.Errorf("%s is still waiting for %s: %s", g.Name, what, text)
		}
		return nil
	})
	return s
}

func (g *gateway) awaitCommit(commit string) {
	g.t.Helper()
	g.await("commit "+commit, func(s *status.Status) bool {
		return s.Applied != nil && s.Applied.Commit == commit && s.Converged && s.Trial == nil
	})
}

func (g *gateway) awaitLog(words ...string) {
	g.t.Helper()
	awaitOutput(g.t, g.process, words...)
}

// awaitAddress waits until the host holds an address, or does not.
func (g *gateway) awaitAddress(address string, held bool) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		if g.Holds(address) != held {
			return fmt.Errorf("%s holds %s: want %t", g.Name, address, held)
		}
		return nil
	})
}

// watchAddresses returns a check that the host has lost no address since this call.
func (g *gateway) watchAddresses() (expectNoLoss func()) {
	changes := g.Start(g.Command("ip", "monitor", "address"))
	mark := func(address string) {
		lab.Eventually(g.t, func() error {
			g.Run("ip", "address", "replace", address+"/32", "dev", "lo")
			return contains(changes.Output(), address)
		})
	}
	mark("203.0.113.1")
	return func() {
		g.t.Helper()
		if mark("203.0.113.2"); strings.Contains(changes.Output(), "Deleted") {
			g.t.Fatalf("an address was deleted:\n%s", changes.Output())
		}
	}
}

func (g *gateway) http(method, path string) (int, string) {
	g.t.Helper()
	request, err := http.NewRequestWithContext(g.t.Context(), method, "http://"+agent.DefaultListen+path, nil)
	must(g.t, err)
	response, err := g.HTTPClient().Do(request)
	must(g.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(g.t, err)
	return response.StatusCode, string(body)
}

// metric returns the one series of a name that has all of the labels.
func (g *gateway) metric(name string, labels ...string) float64 {
	g.t.Helper()
	_, body := g.http(http.MethodGet, "/metrics")
	var values []string
	for _, match := range regexp.MustCompile(`(?m)^vipsmith_`+name+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(body, -1) {
		if contains(match[1], labels...) == nil {
			values = append(values, match[2])
		}
	}
	if len(values) != 1 {
		g.t.Fatalf("%d series of %s%s in:\n%s", len(values), name, strings.Join(labels, ","), body)
	}
	value, err := strconv.ParseFloat(values[0], 64)
	must(g.t, err)
	return value
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
