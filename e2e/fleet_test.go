//go:build network

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/status/fleet"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// newOpenPair starts two agents that the client can ask.
func newOpenPair(t *testing.T, flags ...string) (p *pair, commit string) {
	p = newPair(t, steadyInterval)
	commit = p.repository.push("web", dualStack)
	for _, g := range []*gateway{p.high, p.low} {
		g.flags = slices.Concat(g.flags, []string{"--listen", "0.0.0.0:9747"}, flags)
	}
	p.start()
	return p, commit
}

func (p *pair) fleetCommand(flags ...string) []string {
	return append([]string{"status", "--fleet", "--source", p.repository.Dir}, flags...)
}

func (p *pair) fleet(flags ...string) result {
	p.high.t.Helper()
	return run(p.high.t, p.client.Command(binary(p.high.t), p.fleetCommand(flags...)...))
}

func (r result) hasLine(pattern string) result {
	r.t.Helper()
	if !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(r.stdout) {
		r.t.Fatalf("%s: no line %q in:\n%s", r.command, pattern, r.stdout)
	}
	return r
}

func TestTheFleetViewCountsMasters(t *testing.T) {
	t.Parallel()
	p, commit := newOpenPair(t)
	p.fleet().exits(0).
		hasLine(`high +site +` + commit[:12] + ` +\d+s +\d+s +ok +192.0.2.100 2001:db8::100 +-`).
		hasLine(`low +site +` + commit[:12] + ` +\d+s +\d+s +ok +- +-`)
	p.fleet("--gateway-selector", "name=low").exits(0, "192.0.2.100 (web) in pool main: the master is high")

	p.low.Run("nft", "add table inet deaf; add chain inet deaf in { type filter hook input priority 0; }; add rule inet deaf in meta l4proto 112 drop")
	p.low.awaitRole(model.Master)
	p.fleet().exits(1, "192.0.2.100 (web), 2001:db8::100 (web) in pool main: more than one master: high, low")
	p.fleet("--wait", commit, "--timeout", "1ms").exits(1, "more than one master")
	p.low.Run("nft", "delete table inet deaf")
	p.fleet("--wait", commit).exits(0)

	p.high.kill()
	p.low.awaitRole(model.Master)
	p.fleet().exits(1, "high (http://192.0.2.2:9747): no answer", "connection refused", "1 of 2 gateways in trouble: high").
		hasLine(`low +.* ok +192.0.2.100 2001:db8::100 +-`)

	p.repository.push("track", `gateways: {high: track: ["uplink"], low: track: ["uplink"]}`)
	p.repository.Commit("Track a link that is not there\n\nAllow-Outage: yes")
	p.low.call(model.Request{Command: model.SyncCommand})
	p.high.start()
	for _, g := range []*gateway{p.high, p.low} {
		g.await("faults", func(s *status.Status) bool { return len(s.Failures) == 2 })
	}
	var report fleet.Report
	must(t, json.Unmarshal([]byte(p.fleet("--format", "json").exits(1, "no master: 192.0.2.100, 2001:db8::100", "uplink").stdout), &report))
	expect(t, "the VIP's state", report.VIPs[0].State, fleet.NoMaster)
}

func TestAPipelineWaitsForTheFleet(t *testing.T) {
	t.Parallel()
	p, first := newOpenPair(t)
	second := p.repository.push("api", `services: api: {pools: ["main"], vip: "192.0.2.101", vrid: 52}`)
	p.fleet().exits(1, "192.0.2.101 (api) in pool main: no master, as no gateway has it yet")
	p.high.sync()
	p.fleet("--wait", "HEAD", "--timeout", "1ms").exits(1, "gave up after --timeout 1ms: lagging: low")
	p.fleet("--wait", second[:7], "--gateway-selector", "name=high").exits(0).hasLine(`high .* 192.0.2.101 .*`)

	// The lagging gateway never applies the commit itself, only a descendant.
	waiter := p.client.Start(p.client.Command(binary(t), p.fleetCommand("--wait", second)...))
	awaitOutput(t, waiter, "waiting for 1 of 2 gateways: low")
	third := p.repository.push("note", "// nothing")
	p.low.sync()
	must(t, waiter.Wait())
	p.high.sync()

	p.low.vipsmith("hold", "--reason", "ticket \x1b[2J7").exits(0)
	p.fleet().exits(0, "low: on hold", `ticket \x1b[2J7`)
	p.repository.push("note", "// still nothing")
	p.high.sync()
	p.low.syncFails("held")
	p.fleet("--wait", "HEAD").exits(1, "is not rolled out: refused: low")
	p.fleet("--wait", third, "--gateway-selector", "name=low").exits(0)
	p.low.vipsmith("resume").exits(0)

	p.high.vipsmith("rollback", first).exits(0)
	p.fleet("--wait", second, "--gateway-selector", "name=high").exits(1, "not rolled out: refused: high", "rolled back")

	// Even with the gateways' own file broken, the view finds them.
	broken := p.repository.push("site", "gateways: {")
	p.high.syncFails("rejected")
	p.low.syncFails("rejected")
	p.fleet("--wait", "HEAD").exits(1,
		"the topology is invalid", "high, low: rejected "+broken[:12], "layers/10-base/site.cue:", "refused: high, low")
}

// pollingFleet is fleet, while both agents poll without pause.
func (p *pair) pollingFleet(flags ...string) result {
	ctx, stop := context.WithCancel(p.high.t.Context())
	var poller sync.WaitGroup
	defer poller.Wait()
	defer stop()
	poller.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			for _, g := range []*gateway{p.high, p.low} {
				_, _ = control.Call(ctx, g.stateDir, model.Request{Command: model.SyncCommand})
			}
		}
	})
	return p.fleet(flags...)
}

func TestAWaitIsNotFooledByHistory(t *testing.T) {
	t.Parallel()
	p, good := newOpenPair(t)
	p.repository.push("note", "// bad")
	p.high.sync()
	p.low.sync()

	t.Log("after a rewind, the descendant in force does not count")
	p.repository.Reset(good)
	p.fleet("--wait", "HEAD", "--timeout", "1ms").exits(1, "lagging: high, low")
	p.low.vipsmith("hold").exits(0)
	p.low.vipsmith("sync", "--wait", good).exits(1, "is held")
	p.pollingFleet("--wait", "HEAD").exits(1, "refused: low")
	p.low.vipsmith("resume").exits(0)

	t.Log("a commit that was skipped counts, even after a restart with a newer one held")
	skipped := p.repository.push("note", "// skipped")
	p.repository.Tag("20261225")
	p.repository.push("note", "// applied")
	p.low.sync()
	p.low.vipsmith("hold").exits(0)
	p.repository.push("note", "// held")
	p.low.stop()
	p.low.start()
	p.pollingFleet("--wait", "20261225").exits(0)
	p.low.vipsmith("sync", "--wait", skipped).exits(0)

	t.Log("the end of a handover leaves the hold")
	p.low.awaitRole(model.Backup)
	p.low.vipsmith("handover").exits(0)
	p.low.vipsmith("resume", "--handover").exits(0, "taking part")
	expect(t, "held, and in VRRP", p.low.status().Hold != nil && !p.low.status().HandedOver, true)
	p.low.vipsmith("resume").exits(0)

	t.Log("the gateways are the commit's, and not the work tree's")
	added := p.repository.push("new", `gateways: new: {cluster: "site", address: "192.0.2.50"}`)
	p.repository.Remove("layers/10-base/new.cue")
	p.fleet("--wait", added, "--timeout", "1ms").exits(1, "new (http://192.0.2.50:9747): no answer")

	t.Log("a removed gateway that stays master holds the rollout up")
	p.repository.write("site", strings.Replace(fmt.Sprintf(pairSite, steadyInterval), "gateways: high:", `gateways: third: {cluster: "site", address: "192.0.2.4"} //`, 1))
	p.repository.Commit("Replace a gateway")
	third := newGateway(t, p.segment.NewHost("third", "192.0.2.4/24"), p.repository.URL(), "--listen", "0.0.0.0:9747")
	p.low.sync()
	third.start()
	third.awaitRole(model.Backup)
	p.fleet("--wait", "HEAD", "--timeout", "1ms").exits(1, "the master is outside the topology: 192.0.2.100, 2001:db8::100", "vipsmith cleanup")
}

func TestAgentsCanRequireATokenAndServeTLS(t *testing.T) {
	t.Parallel()
	cert, key := gittest.SelfSigned(t, net.ParseIP("192.0.2.2"), net.ParseIP("192.0.2.3"))
	accepted, mine := gittest.TempFile(t, "old\n"), gittest.TempFile(t, "new\n")
	p, _ := newOpenPair(t, "--status-cert", cert, "--status-key", key, "--status-token-file", accepted, "--resync", "100ms")

	secure := []string{"--agent-url", "https://{address}:9747", "--status-ca-file", cert, "--status-token-file", mine}
	p.fleet().exits(1, "the agent serves TLS")
	p.fleet(secure[4:]...).exits(1, "would get the token in the clear")
	p.fleet(secure[:2]...).exits(1, "unknown authority")
	p.fleet(secure[:4]...).exits(1, "requires a token")
	p.fleet(secure...).exits(1, "refuses the token")
	must(t, os.WriteFile(accepted, []byte("old\nnew\n"), 0o600))
	p.fleet(secure...).exits(0, "192.0.2.100")

	// Losing the file locks everyone out, and costs no VIP.
	must(t, os.Remove(accepted))
	p.fleet(secure...).exits(1, "refuses the token")
	p.high.awaitLog("cannot read the status token file")
	p.high.vipsmith("status").exits(0, "cannot read the status token file")
	expect(t, "transitions", p.low.transitions(), 0)
}

func TestOnlyTheProbesAnswerWithoutTheToken(t *testing.T) {
	t.Parallel()
	g := newGateway(t, lab.NewHost(t, "gw"), t.TempDir(), "--status-token-file", gittest.TempFile(t, token))
	g.start()
	for path, want := range map[string]int{
		"/": 401, "/page/": 401, "/status": 401, "/summary": 401, "/metrics": 401, "/absent": 401, "/healthz": 200, "/readyz": 503,
	} {
		code, body := g.http(http.MethodGet, path)
		expect(t, path, code, want)
		if code == http.StatusServiceUnavailable {
			expect(t, "the reason", body, "not ok\n")
		}
	}
}
