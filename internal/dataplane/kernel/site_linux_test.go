//go:build kernel

package kernel_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

const (
	vip4, vip6 = "192.0.2.100", "2001:db8::100"
	web4, web6 = vip4 + ":80", "[" + vip6 + "]:80"
)

// site is a client and a gateway that holds both VIPs on the front segment,
// with a back segment for NAT backends.
type site struct {
	gateway
	front, back *lab.Segment
	client      *lab.Host
}

func newSite(t *testing.T) site {
	t.Helper()
	s := site{front: lab.NewSegment(t), back: lab.NewSegment(t)}
	s.client = s.front.NewHost("client", "192.0.2.10/24", "2001:db8::10/64")
	s.gateway = openGateway(t, s.front.NewHost("gateway", "192.0.2.2/24", "2001:db8::2/64"))
	// As the agent adds them: an ordinary IPv6 VIP would become the tunnels' source.
	network, err := kernel.OpenNetwork(s.Path())
	must(t, err)
	defer network.Close()
	vips := []render.Address{{IP: netip.MustParseAddr(vip4), Interface: "eth0"}, {IP: netip.MustParseAddr(vip6), Interface: "eth0"}}
	must(t, network.Apply(t.Context(), reconcile.DiffAddresses(vips, nil, nil)))
	s.back.Join(s.Host, "eth1", "10.1.0.254/24", "fd00::254/64")
	s.Forward()
	return s
}

// addBackend makes "bN" at 10.1.0.N and fd00::N, serving TCP and UDP on port 8080.
func (s site) addBackend(n int) *lab.Host {
	s.t.Helper()
	host := s.back.NewHost(fmt.Sprint("b", n), fmt.Sprintf("10.1.0.%d/24", n), fmt.Sprintf("fd00::%d/64", n))
	host.Route("default", "10.1.0.254")
	host.Route("default", "fd00::254")
	host.Serve("tcp", ":8080")
	host.Serve("udp", ":8080")
	return host
}

// answers counts the backends' answers to new TCP connections, and failures under "".
func (s site) answers(address string, connections int) map[string]int {
	counts := map[string]int{}
	for range connections {
		name, _ := s.client.Ask("tcp", address)
		counts[name]++
	}
	return counts
}

func (s site) expectAnswer(network, address, want string) {
	s.t.Helper()
	if got, err := s.client.Ask(network, address); got != want {
		s.t.Errorf("%s %s: %q answers (%v), want %q", network, address, got, err, want)
	}
}

func expectAnswerOn(t testing.TB, conn net.Conn, want string) {
	t.Helper()
	if got, err := lab.AskOn(conn); got != want {
		t.Fatalf("%q answers (%v), want %q", got, err, want)
	}
}
