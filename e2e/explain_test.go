//go:build network

package e2e

import "testing"

func TestExplainTellsWhyAHostLagsBehindItsCheckout(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	applied := f.pushVIPs(6)
	f.start()
	f.awaitCommit(applied)
	explain := func() result { return f.vipsmith("explain", "192.0.2.100", "--source", f.repository.Dir) }
	explain().exits(0, "services.s0, as host gw sees it", "knows of no difference")

	f.pushVIPs(1)
	const removal = "it would remove 5 of this host's 6 services"
	f.repository.vipsmith("plan", "--base", applied).exits(0, "the removal guard will hold", removal)
	f.syncFails(removal)
	explain().exits(0, "the agent runs "+applied[:12], "is held", removal)

	f.repository.push("broken", "services: s0: vrid: 0")
	f.syncFails()
	f.repository.write("broken", "")
	explain().exits(0, "is rejected", "broken.cue")
}
