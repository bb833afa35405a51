//go:build network

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// The agents are dry runs, which share one host. That has the address of each.
func TestARolloutOverThirtySites(t *testing.T) {
	r, host := newRepository(t), lab.NewSegment(t).NewHost("fleet", "192.0.2.1/24")
	host.Run("ip", "route", "add", "local", "10.0.0.0/8", "dev", "lo")
	must(t, os.CopyFS(r.Dir, os.DirFS("../examples/thirty-sites")))
	r.Write("layers/30-waves/waves.cue", `package topology

		waves: {
			"10-canary": {gatewaySelector: "cluster=store-1", soak: "0s"}
			"20-early": {gatewaySelector: "cluster in (store-2, store-3, store-4)", soak: "0s"}
			rest: soak: "0s"
		}`)
	first, started := r.Commit("Start"), time.Now()
	run(t, host.Command(binary(t), "rollout", "--all", "--source", r.URL())).exits(0)
	var gateways []*gateway
	launch := func(name, address string) {
		g := &gateway{Host: host, t: t, stateDir: t.TempDir(), flags: []string{"--host", name, "--source", r.URL()}}
		g.launch("--dry-run", "--interval", "500ms", "--listen", address+":9747")
		gateways = append(gateways, g)
	}
	for n := 1; n <= 30; n++ {
		launch(fmt.Sprintf("store-%d-a", n), fmt.Sprintf("10.%d.0.2", n))
		launch(fmt.Sprintf("store-%d-b", n), fmt.Sprintf("10.%d.0.3", n))
	}
	launch("hub", "192.0.2.1")
	for _, g := range gateways {
		g.awaitLog("applying a commit", first[:12])
	}
	lap := func(what string) {
		t.Logf("%s: %.1f s", what, time.Since(started).Seconds())
		started = time.Now()
	}
	lap("61 agents have started")
	rollout := func() *exec.Cmd { return host.Command(binary(t), "rollout", "--source", r.URL()) }
	count := func(commit string) (applied, seen int) {
		for _, g := range gateways {
			if g.status().Applied.Commit == commit {
				applied++
			}
			if contains(g.process.Output(), commit[:12]) == nil {
				seen++
			}
		}
		return applied, seen
	}

	const path = "layers/30-waves/change.cue"
	r.Write(path, "package topology\n\nservices: checkout: backends: {a: remove: true, b: remove: true}")
	bad := r.Commit("Export an empty inventory")
	run(t, rollout()).exits(1, "failed in wave 10-canary: store-1-", "is held (removal-guard: ", "moved waves/main/10-canary back to "+first[:12])
	lap("a bad commit is stopped")
	if applied, seen := count(bad); applied != 0 || seen > 2 {
		t.Fatalf("%d gateways have applied the bad commit, and %d have seen it", applied, seen)
	}

	r.Write(path, "package topology\n\nservices: checkout: backends: a: weight: 7")
	good := r.Commit("Change a weight")
	// The rollout cannot get past a wave while one of its agents polls no more.
	slow := gateways[2]
	slow.stop()
	slow.start("--dry-run", "--listen", "10.2.0.2:9747")
	killed := host.Start(rollout())
	awaitOutput(t, killed, "10-canary: passed", "20-early: waiting for store-2-a: it does not have the commit yet\n")
	must(t, killed.Kill())
	_ = killed.Wait()
	lap("a rollout is killed in its second wave")
	applied, _ := count(good)
	expect(t, "the gateways that have the commit", applied, 7)

	slow.call(model.Request{Command: model.SyncCommand})
	run(t, rollout()).exits(0, "has passed 3 of 3 waves, on 61 gateways")
	lap("the next has finished")
	applied, _ = count(good)
	expect(t, "the gateways that have the commit", applied, 61)
}
