//go:build network

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestAGatewayThatIsHandedOverIsTheLastResort(t *testing.T) {
	t.Parallel()
	p := newPair(t, steadyInterval)
	p.repository.push("web", dualStack+"\npools: main: vrrp: preempt: false")
	p.low.start()
	p.low.awaitRole(model.Master)
	p.high.vipsmith("handover").exits(1)
	p.high.vipsmith("handover", "--before-start").exits(0)
	p.high.start()
	expect(t, "it is handed over", p.high.awaitRole(model.Backup).HandedOver, true)
	p.low.kill()
	p.high.awaitRole(model.Master)
	p.low.start()
	p.low.awaitRole(model.Master)
	awaitOnlyHolder(p.low, p.high, vip, vip6)
}

func TestUnicastAdvertsCrossARouter(t *testing.T) {
	t.Parallel()
	repository, router := newRepository(t), lab.NewBareHost(t, "router")
	router.Forward()
	repository.push("site", `clusters: site: {}
		gateways: {g1: {cluster: "site", address: "203.0.113.1", priority: 150}, g2: {cluster: "site", address: "203.0.113.2"}}
		pools: main: {cluster: "site", addresses: "192.0.2.100", interface: "eth0", vrrp: {unicast: true, interval: "500ms"}}
		services: web: pools: ["main"], services: web: vip: "192.0.2.100", services: web: vrid: 51`)
	var gateways []*gateway
	for i := 1; i <= 2; i++ {
		// The adverts do not use the interface of the VIP.
		host, uplink := lab.NewSegment(t).NewHost(fmt.Sprint("g", i), fmt.Sprintf("192.0.2.%d/24", i)), lab.NewSegment(t)
		uplink.Join(host, "eth1", fmt.Sprintf("10.0.%d.1/24", i))
		uplink.Join(router, fmt.Sprint("eth", i), fmt.Sprintf("10.0.%d.254/24", i))
		host.AddAddresses("lo", fmt.Sprintf("203.0.113.%d/32", i))
		host.Route("default", fmt.Sprintf("10.0.%d.254", i))
		router.Route(fmt.Sprintf("203.0.113.%d/32", i), fmt.Sprintf("10.0.%d.1", i))
		gateways = append(gateways, newGateway(t, host, repository.URL()))
		gateways[i-1].start()
	}
	expect(t, "the master", gateways[1].awaitRole(model.Backup).Routers[0].Master.String(), "203.0.113.1")
	awaitOnlyHolder(gateways[0], gateways[1], vip)
	gateways[0].vipsmith("handover").exits(0)
	awaitOnlyHolder(gateways[1], gateways[0], vip)
}

func TestBothGatewaysReportASplitBrainWhileItLasts(t *testing.T) {
	t.Parallel()
	p := newPair(t, steadyInterval)
	p.repository.push("web", dualStack)
	p.start()
	p.low.Run("nft", "table inet wall { chain in { type filter hook input priority 0; meta l4proto 112 drop; }; }")
	for g, cause := range map[*gateway]string{p.high: "does not hear this gateway", p.low: "no advert is heard from it"} {
		g.await("two masters, twice", func(s *status.Status) bool {
			err := status.ErrorOf(s.Conditions, status.TwoMasters)
			return err != nil && strings.Count(err.Error(), cause) == 2
		})
	}
	p.low.Run("nft", "delete table inet wall")
	for _, g := range []*gateway{p.high, p.low} {
		g.await("one master", func(s *status.Status) bool { return status.ErrorOf(s.Conditions, status.TwoMasters) == nil })
	}
}

func TestThePasswordChangesWithNoElection(t *testing.T) {
	t.Parallel()
	p, dirs := newPair(t, "1s"), [2]string{t.TempDir(), t.TempDir()}
	write := func(host int, content string) {
		must(t, os.WriteFile(filepath.Join(dirs[host], "password"), []byte(content), 0o600))
	}
	p.repository.push("web", `services: web: {pools: ["main"], vip: "192.0.2.100", vrid: 51}, pools: main: vrrp: {version: 2, passwordFile: "/proc/self/cwd/password"}`)
	for i, g := range []*gateway{p.high, p.low} {
		g.flags, g.dir = append(g.flags, "--password-dir", "/proc/self/cwd"), dirs[i]
	}
	write(0, "new\nold\n")
	write(1, "old\r\n\r\nnew\r\n")
	p.start()
	p.high.vipsmith("handover").exits(0)
	p.high.awaitRole(model.Backup)
	expect(t, "discarded adverts", p.high.status().Routers[0].Counters.InvalidAdverts+p.low.status().Routers[0].Counters.InvalidAdverts, 0)
}

func TestAFrozenAgentHearsItsPeerOnAnInterfaceThatWasMadeAnew(t *testing.T) {
	t.Parallel()
	p := newPair(t, steadyInterval)
	p.low.Run("ip", "address", "flush", "dev", "eth0", "scope", "global")
	create := func() {
		p.low.Run("ip", "link", "add", "lan", "index", "77", "up", "link", "eth0", "type", "macvlan", "mode", "bridge")
		p.low.AddAddresses("lan", "192.0.2.3/24", "2001:db8::3/64")
	}
	create()
	p.repository.push("web", dualStack)
	p.start()
	must(t, p.low.process.Signal(syscall.SIGSTOP))
	p.low.Run("ip", "link", "del", "lan")
	create()
	must(t, p.low.process.Signal(syscall.SIGCONT))
	lab.Eventually(t, func() error {
		return contains(p.low.Run("ip", "maddress", "show", "dev", "lan"), "224.0.0.18", "ff02::12")
	})
	p.low.awaitRole(model.Backup)
	awaitOnlyHolder(p.high, p.low, vip, vip6)
}

func TestAFrozenMastersVIPOutlastsTheTakeover(t *testing.T) {
	t.Parallel()
	p := newPair(t, "1s")
	p.repository.push("web", dualStack)
	p.start()
	must(t, p.high.process.Signal(syscall.SIGSTOP))
	lab.Eventually(t, func() error {
		if had, has := p.high.Holds(vip), p.low.Holds(vip); !had && !has {
			t.Fatal("nobody holds the VIP")
		} else if had {
			return errors.New("the lease goes on")
		}
		return nil
	})
}
