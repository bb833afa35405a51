//go:build network

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// floater is a gateway whose services are floating addresses. They need no IPVS,
// so its tests run on any kernel, at full speed.
type floater struct {
	*gateway
	repository repository
	server     *gittest.Server
}

const floatingSite = `
clusters: site: {}
gateways: gw: {cluster: "site", address: "192.0.2.2"}
pools: main: {cluster: "site", addresses: "192.0.2.100..192.0.2.199", announce: "static"}`

func newFloater(t testing.TB, scheme string) *floater {
	f := &floater{repository: newRepository(t)}
	host := lab.NewSegment(t).NewHost("gw", "192.0.2.2/24")
	server, flags := serveGit(host, f.repository, scheme)
	f.server, f.gateway = server, newGateway(t, host, server.URL+"#main", flags...)
	f.repository.write("site", floatingSite)
	return f
}

// floating returns one service for each of 192.0.2.100 and the addresses after it.
func floating(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "services: s%d: {pools: [\"main\"], vip: \"192.0.2.%d\"}\n", i, 100+i)
	}
	return text.String()
}

func (f *floater) pushVIPs(count int) string {
	return f.repository.push("vips", floating(count))
}

func (f *floater) expectVIPs(count int) {
	f.t.Helper()
	for i := range 20 {
		if address := fmt.Sprint("192.0.2.", 100+i); f.Holds(address) != (i < count) {
			f.t.Fatalf("holds %s: %t, but should have the first %d VIPs", address, i >= count, count)
		}
	}
}

func overEachTransport(t *testing.T, test func(*testing.T, *floater)) {
	t.Parallel()
	for _, scheme := range []string{"http", "ssh"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, newFloater(t, scheme))
		})
	}
}

func TestAnOutageIsReportedAndEmptiesNothing(t *testing.T) {
	overEachTransport(t, func(t *testing.T, f *floater) {
		applied := f.pushVIPs(1)
		f.start("--fetch-timeout", "3s")
		for i, fault := range []gittest.Fault{gittest.Down, gittest.Overloaded, gittest.Unauthorized, gittest.Hang, gittest.TruncatedPack} {
			before := f.status()
			next := f.pushVIPs(i + 2)
			f.server.SetFault(fault)
			f.syncFails()
			now := f.status()
			f.expectVIPs(i + 1)
			expect(t, string(fault)+": applied", now.Applied.Commit, applied)
			expect(t, string(fault)+": last success", now.LastSuccess.Equal(*before.LastSuccess), true)
			expect(t, string(fault)+": last attempt", now.LastAttempt.Time.After(before.LastAttempt.Time), true)
			expect(t, string(fault)+": transient", now.LastAttempt.Transient, fault != gittest.Unauthorized)
			expect(t, string(fault)+": rejected", now.Rejected, nil)
			expect(t, string(fault)+": the metric", f.metric("source_unreachable"), 1)

			f.server.SetFault(gittest.Healthy)
			f.sync()
			f.expectVIPs(i + 2)
			applied = next
		}
		expect(t, "failed polls", f.metric("poll_failures_total"), 5)

		f.server.SetFault(gittest.Down)
		f.vipsmith("sync", "--wait", f.pushVIPs(1), "--timeout", "2s").exits(1, "gave up after")
		f.vipsmith("sync", "--wait", applied[:8]).exits(0, applied)
		text := f.vipsmith("status").exits(0, "last attempt", "failed", "last success", applied).stdout
		if strings.Contains(text+f.process.Output(), token) {
			t.Error("the token is shown")
		}
	})
}

func TestRewrittenHistoryIsFollowedAndReported(t *testing.T) {
	overEachTransport(t, func(t *testing.T, f *floater) {
		first := f.pushVIPs(1)
		f.pushVIPs(2)
		f.start("--interval", "50ms")

		f.repository.write("vips", floating(3))
		amended := f.repository.Amend("Amend")
		f.awaitCommit(amended)
		f.expectVIPs(3)
		expect(t, "rewritten", f.status().Rewritten.Commit, amended)

		f.repository.Reset(first)
		f.awaitCommit(first)
		f.expectVIPs(1)

		f.repository.DeleteBranch("main")
		f.await("an error", func(s *status.Status) bool { return strings.Contains(s.LastAttempt.Error, "main") })
		f.expectVIPs(1)
		f.repository.SetBranch("main", amended)
		f.awaitCommit(amended)
	})
}

func TestADamagedCacheHeals(t *testing.T) {
	overEachTransport(t, func(t *testing.T, f *floater) {
		f.pushVIPs(1)
		f.start("--interval", "50ms")
		for i, restart := range []bool{false, true} {
			if restart {
				f.kill()
			}
			damaged := 0
			must(t, filepath.WalkDir(filepath.Join(f.stateDir, "git"), func(path string, entry os.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				damaged++
				return errors.Join(os.Truncate(path, 10), os.WriteFile(path+".lock", nil, 0o600))
			}))
			expect(t, "any file damaged", damaged > 0, true)
			if restart {
				f.start("--interval", "50ms")
			}
			f.awaitCommit(f.pushVIPs(i + 2))
			f.expectVIPs(i + 2)
		}
	})
}

const runaway = `import "list"
_text: "0": "doubled"
for i in list.Range(1, 40, 1) {
	_text: "\(i)": _text["\(i-1)"] + _text["\(i-1)"]
}`

func TestASourceThatLooksEmptyDeletesNothing(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.repository.Remove("layers")
	write := func(name, body string) { f.repository.Write("lb/layers/"+name+"/x.cue", "package topology\n"+body) }
	write("10-site", floatingSite)
	write("20-vips", floating(8))
	good := f.repository.Commit("Start")
	f.flags[3] += ":lb"
	f.start("--eval-memory", "128MiB")
	addSubmodule := func() {
		must(t, os.Mkdir(filepath.Join(f.repository.Dir, "lb/layers/30-sub"), 0o700))
		f.repository.Git("update-index", "--add", "--cacheinfo", "160000,"+good+",lb/layers/30-sub")
	}

	for _, fault := range []struct {
		make  func()
		words string
	}{
		{func() { f.repository.Git("mv", "lb", "moved") }, `no directory "lb"`},
		{func() { f.repository.Remove("lb/layers"); f.repository.Write("lb/README", "") }, "no document"},
		{func() { f.repository.Remove("lb/layers/20-vips") }, "remove 8 of this host's 8 services"},
		{func() { write("10-site", strings.Replace(floatingSite, "gw:", "other:", 1)) }, `no gateway "gw"`},
		{func() { write("10-site", ""); write("20-vips", "") }, "was a gateway"},
		{func() { write("20-vips", "services: {") }, "layers/20-vips/x.cue:2"},
		{func() { f.repository.Symlink("lb/layers/20-vips/y.cue", "/etc/hostname") }, "y.cue"},
		{addSubmodule, "submodule"},
		{func() { write("20-vips", runaway) }, "more than 128 MiB"},
	} {
		fault.make()
		f.repository.Commit("Break it")
		f.syncFails(fault.words)
		f.expectVIPs(8)
		expect(t, "applied", f.status().Applied.Commit, good)
		f.repository.Reset(good)
		f.sync()
	}

	t.Log("an empty host is still possible, on purpose")
	f.repository.Remove("lb/layers/20-vips")
	f.repository.Commit("Remove them all\n\nAllow-Removal: yes")
	f.sync()
	f.expectVIPs(0)
}

func TestARejectedCommitIsKeptApart(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	good := f.pushVIPs(1)
	f.start("--interval", "20ms", "--resync", "20ms", "--log-format", "json")
	bad := f.repository.push("vips", floating(2)+`services: s0: vrid: 0`)

	f.vipsmith("sync", "--wait", bad).exits(1, "layers/10-base/vips.cue:5", "out of range")
	before, log := f.status(), f.process.Output()
	now := f.await("more polls", func(s *status.Status) bool { return s.Counters.Polls > before.Counters.Polls+10 })
	expect(t, "applied and rejected", [2]string{now.Applied.Commit, now.Rejected.Commit.Commit}, [2]string{good, bad})
	expect(t, "the error of the last attempt", now.LastAttempt.Error, "")
	expect(t, "evaluations while nothing changes", now.Counters.Evaluations, before.Counters.Evaluations)
	expect(t, "the log while nothing changes", f.process.Output(), log)
	expect(t, "rejections", f.metric("rejections_total"), 1)
	f.expectVIPs(1)
	f.vipsmith("sync", "--wait", good).exits(0)
	for line := range strings.Lines(log) {
		expect(t, line+" is JSON", json.Valid([]byte(line)), true)
	}
	f.vipsmith("status", "--format", "json").exits(0, `"file": "layers/10-base/vips.cue"`)
	for request, want := range map[string]int{"GET /status": 200, "GET /healthz": 200, "GET /readyz": 200, "POST /status": http.StatusMethodNotAllowed} {
		method, path, _ := strings.Cut(request, " ")
		code, _ := f.http(method, path)
		expect(t, request, code, want)
	}

	f.awaitCommit(f.pushVIPs(2))
	expect(t, "rejected", f.status().Rejected, nil)
	f.vipsmith("sync", "--wait", good).exits(0)
}

func TestOnlySignedCommitsAreApplied(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ssh-keygen")
	f, keys := newFloater(t, "ssh"), t.TempDir()
	signed := func(signer string, vips int) string {
		key := filepath.Join(keys, signer)
		if _, err := os.Stat(key); err != nil {
			run(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)).exits(0)
		}
		f.repository.Git("config", "gpg.format", "ssh")
		f.repository.write("vips", floating(vips))
		return f.repository.Commit("Sign", "--gpg-sign="+key)
	}
	first := signed("trusted", 1)
	public, err := os.ReadFile(filepath.Join(keys, "trusted.pub"))
	must(t, err)
	f.start("--trusted-keys", gittest.TempFile(t, "ops@example.com "+string(public)))
	f.expectVIPs(1)

	for _, commit := range []func() string{func() string { return f.pushVIPs(2) }, func() string { return signed("stranger", 3) }} {
		hash := commit()
		f.syncFails("trusted key")
		expect(t, "rejected", f.status().Rejected.Commit.Commit, hash)
		f.expectVIPs(1)
	}
	signed("trusted", 4)
	f.sync()
	f.expectVIPs(4)

	t.Log("an older signed commit is held, also after a restart")
	f.repository.Reset(first)
	f.syncFails("older than the applied commit")
	f.stop()
	f.start("--trusted-keys", filepath.Join(keys, "trusted.pub"))
	expect(t, "the metric", f.metric("commit_held", model.ByRewind), 1)
	f.expectVIPs(4)
	f.vipsmith("resume").exits(0, "allowed the older commit")
	f.expectVIPs(1)
}
