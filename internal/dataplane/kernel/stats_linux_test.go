//go:build kernel

package kernel_test

import (
	"fmt"
	"math"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/topology"
)

func TestCountersMatchTheTraffic(t *testing.T) {
	t.Parallel()
	const exchanges, headers = 5, 28
	s := newSite(t)
	s.addBackend(1)
	dns := service(topology.UDP, web4, nat("10.1.0.1:8080"))
	s.converge(dns)
	flow := s.client.Dial("udp", web4)
	for range exchanges {
		expectAnswerOn(t, flow, "b1")
	}
	want := model.Counters{
		Connections: 1, PacketsIn: exchanges, PacketsOut: exchanges,
		BytesIn: uint64(exchanges * (headers + len("who\n"))), BytesOut: uint64(exchanges * (headers + len("b1\n"))),
	}
	lab.Eventually(t, func() error {
		all, err := s.Stats(t.Context())
		if err == nil && (all[0].Counters != want || all[0].Destinations[0].Counters != want) {
			return fmt.Errorf("counters %+v, want %+v", all, want)
		}
		return err
	})
	if stats, err := s.Stats(t.Context(), service(topology.TCP, web4).Frontend); len(stats) > 0 || err != nil {
		t.Errorf("a missing service exists: %t, %v", len(stats) > 0, err)
	}
}

// Copying 4 GiB is slow in a guest, so the one backend is a mirror that routes
// each datagram back to the VIP until its TTL runs out.
func TestCountersPass32Bits(t *testing.T) {
	t.Parallel()
	const passes = 120 // of the 128 that a TTL of 255 allows
	g, mirror := newGateway(t), lab.NewHost(t, "mirror")
	wire := netlink.NewVeth(netlink.LinkAttrs{Name: "eth0", MTU: math.MaxUint16})
	wire.PeerName = "eth1"
	must(t, g.Links.LinkAdd(wire))
	namespace, err := os.Open(mirror.Path())
	must(t, err)
	defer namespace.Close()
	must(t, g.Links.LinkSetNsFd(g.Link("eth1"), int(namespace.Fd())))
	g.SetLink("eth0", true)
	g.AddAddresses("eth0", "10.1.0.254/24", vip4)
	mirror.SetLink("eth1", true)
	mirror.AddAddresses("eth1", "10.1.0.1/24")
	mirror.Route(vip4, "10.1.0.254")
	mirror.Forward()
	mirror.SetSysctl("net/ipv4/conf/all/accept_local", "1")
	mirror.SetSysctl("net/ipv4/ip_default_ttl", "255")
	mirror.Serve("udp", ":53")
	lab.Eventually(t, func() error {
		_, err := g.Ask("udp", "10.1.0.1:53")
		return err
	})

	sink := service(topology.UDP, web4, direct("10.1.0.1:80"))
	g.converge(sink)
	flow, datagram := mirror.Dial("udp", web4), make([]byte, 65_000)
	for range math.MaxUint32 / len(datagram) / passes {
		if _, err := flow.Write(datagram); err != nil {
			t.Fatal(err)
		}
	}
	lab.Eventually(t, func() error {
		if stats := g.stats(sink); min(stats.BytesIn, stats.Destinations[0].BytesIn) <= math.MaxUint32 {
			return fmt.Errorf("counters %+v", stats)
		}
		return nil
	})
}

func TestTimeoutsAreThoseOfIPVSAdm(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ipvsadm")
	g := newGateway(t)
	g.Run("ipvsadm", "--set", "600", "60", "6")
	got, err := g.Timeouts(t.Context())
	if want := (kernel.Timeouts{TCP: 10 * time.Minute, TCPFin: time.Minute, UDP: 6 * time.Second}); got != want {
		t.Errorf("timeouts %+v (%v), want %+v", got, err, want)
	}
}
