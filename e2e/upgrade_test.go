//go:build kernel

package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// These are the steps of CHANGELOG.md.
func TestAnUpgradeFromTheReleaseLosesNoRequest(t *testing.T) {
	t.Parallel()
	lab.RequireIPVS(t)
	release := os.Getenv("E2E_RELEASE")
	if release == "" {
		t.Skip("E2E_RELEASE names no binary: run scripts/kernel-tests in a clone with its history")
	}
	p, back := newPair(t, emulatedInterval), lab.NewSegment(t)
	back.Join(p.high.Host, "eth1", "10.1.0.254/24", "fd00::fe/64")
	back.Join(p.low.Host, "eth1", "10.1.0.253/24", "fd00::fd/64")
	(&site{back: back}).backend(1)
	direct := p.segment.NewHost("direct", "192.0.2.11/24")
	direct.AcceptDirect("192.0.2.102")
	direct.Serve("tcp", ":80")
	p.high.Serve("tcp", ":22")
	p.repository.write("services", inBothFamilies("nat", 100, 1, tcpAndUDP)+inBothFamilies("snat", 101, 1, "snat: true, "+tcpAndUDP)+`
		services: dr: {pools: ["main"], vip: "192.0.2.102", method: "dr", ports: t: port: 80, backends: a: address: "192.0.2.11"}
		services: shared: {pools: ["main"], vip: "192.0.2.103", ports: t: {port: 80, targetPort: 8080}, backends: a: address: "10.1.0.1"}
		services: ssh: vipFrom: "shared"`)
	p.repository.vipsmith("lock").exits(0)
	p.repository.Commit("Serve")
	p.high.release, p.low.release = release, release
	p.start()
	p.client.Route("10.1.0.0/24", "192.0.2.2")
	expectAnswers(t, p.client, "tcp", "10.1.0.1:8080", 1, "b1")
	finish := keepAskingAt(t, p.client, web4, "[2001:db8::100]:80", "192.0.2.101:80", "[2001:db8::101]:80", "192.0.2.102:80", "192.0.2.102:22", "192.0.2.103:22")

	doctor := func(g *gateway) result {
		return g.vipsmith(append([]string{"doctor", "--env-file", ""}, g.flags...)...)
	}
	doctor(p.high).exits(0, "will stop answering on the VIPs", "tcp [::]:22", "connection sync on eth0 will stop", "will stop routing for its neighbors on eth0")
	p.repository.push("steps", `services: dr: accept: true, clusters: site: syncInterface: "eth1"`)
	p.high.syncFails("unknown field")

	transitions := p.low.transitions()
	for _, g := range []*gateway{p.high, p.low} {
		must(t, g.process.Signal(syscall.SIGUSR2))
		must(t, g.process.Wait())
		g.release = ""
		g.launch()
		g.await("the commit", func(s *status.Status) bool { return s.LastSuccess != nil && s.Converged })
		p.high.awaitRole(model.Master)
		if g == p.high {
			expect(t, "the peer's transitions", p.low.transitions(), transitions)
		}
		must(t, contains(g.Run("ipvsadm", "-L", "--daemon"), "mcast=eth1"))
		doctor(g).exits(0, "no earlier release has left state here")
	}
	expectUnreachable(t, p.client, "10.1.0.1:8080", vip+":22")
	finish()
}
