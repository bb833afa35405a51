//go:build kernel

package firewall_test

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane/firewall"
	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// plan has one family's addresses.
type plan struct{ client, vip, gateway, backend, neighbor string }

var plans = []plan{
	{"192.0.2.10", "192.0.2.100", "10.1.0.254", "10.1.0.1", "192.0.2.20"},
	{"2001:db8::10", "2001:db8::100", "fd00::254", "fd00::1", "2001:db8::20"},
}

func (p plan) front(port string) string { return net.JoinHostPort(p.vip, port) }
func (p plan) back() string             { return net.JoinHostPort(p.backend, "8080") }

// Port 80 and mark 7 (port 82) are masqueraded. Port 81 shares their backend and
// is not. Port 83 is masqueraded too, but its one destination is routed directly.
func servicesOfPlans() (masqueraded, plain render.Table) {
	for _, p := range plans {
		for _, protocol := range []topology.Protocol{topology.TCP, topology.UDP} {
			masqueraded = append(masqueraded, service(protocol, p.front("80"), p.back()))
			plain = append(plain, service(protocol, p.front("81"), p.back()))
		}
		mixed := service(topology.TCP, p.front("83"), p.back())
		mixed.Destinations[0].Weight = 0
		direct := service(topology.TCP, p.front("83"), net.JoinHostPort(p.neighbor, "83")).Destinations[0]
		direct.Method = topology.MethodDirect
		mixed.Destinations = append(mixed.Destinations, direct)
		masqueraded = append(masqueraded, marked(7, p.back()), mixed)
	}
	return masqueraded, plain
}

func configure(t *testing.T, gateway *lab.Host, table render.Table) {
	t.Helper()
	ipvs, err := kernel.Open(gateway.Path())
	if err != nil {
		t.Fatal(err)
	}
	defer ipvs.Close()
	observed, err := ipvs.Table(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := ipvs.Apply(t.Context(), reconcile.Diff(table, observed, func(render.Frontend) bool { return true })); err != nil {
		t.Fatal(err)
	}
	gateway.SetSysctl("net/ipv4/vs/conntrack", "1")
	gateway.Forward()
}

func TestExactlyTheListedServicesAreMasqueraded(t *testing.T) {
	lab.RequireIPVS(t)
	lab.RequirePrograms(t, "nft")
	front, back := lab.NewSegment(t), lab.NewSegment(t)
	client := front.NewHost("client", "192.0.2.10/24", "2001:db8::10/64")
	gateway := front.NewHost("gateway", "192.0.2.2/24", "2001:db8::2/64", plans[0].vip, plans[1].vip)
	back.Join(gateway, "eth1", "10.1.0.254/24", "fd00::254/64")
	backend := back.NewHost("backend", "10.1.0.1/24", "fd00::1/64")
	servers := map[string]*lab.Backend{"tcp": backend.Serve("tcp", ":8080"), "udp": backend.Serve("udp", ":8080")}
	neighbor := front.NewHost("neighbor", "192.0.2.20/24", "2001:db8::20/64")
	neighbor.AcceptDirect(plans[0].vip, plans[1].vip)
	direct := neighbor.Serve("tcp", ":83")

	masqueraded, plain := servicesOfPlans()
	pairs := pairsOf(masqueraded...)
	configure(t, gateway, slices.Concat(masqueraded, plain))
	gateway.Run("nft", "add table inet marks { chain c { type filter hook prerouting priority 0; iifname eth0 th dport { 82, 8080 } mark set 7; }; }")
	apply(t, gateway, masquerading(pairs))

	expectSource := func(server *lab.Backend, conn net.Conn, want string) {
		t.Helper()
		if _, err := lab.AskOn(conn); err != nil || server.LastClient().String() != want {
			t.Errorf("%s %s: the backend sees %s (%v), want %s", conn.RemoteAddr().Network(), conn.RemoteAddr(), server.LastClient(), err, want)
		}
	}
	t.Log("the backend has no route to the client")
	for _, p := range plans {
		for network, server := range servers {
			expectSource(server, client.Dial(network, p.front("80")), p.gateway)
			expectSource(server, client.Dial(network, p.front("82")), p.gateway)
		}
		expectSource(servers["tcp"], gateway.Dial("tcp", p.front("80")), p.gateway)
		expectSource(direct, client.Dial("tcp", p.front("83")), p.client)
	}

	t.Log("with a route, the other service and marked transit traffic keep the client's address")
	client.Route("10.1.0.0/24", "192.0.2.2")
	client.Route("fd00::/64", "2001:db8::2")
	for _, p := range plans {
		backend.Route("default", p.gateway)
		for network, server := range servers {
			expectSource(server, client.Dial(network, p.front("81")), p.client)
			expectSource(server, client.Dial(network, p.back()), p.client)
		}
	}

	t.Log("connections outlive changes to the table")
	p, server := plans[0], servers["tcp"]
	hidden, visible := client.Dial("tcp", p.front("80")), client.Dial("tcp", p.front("81"))
	gateway.Run("nft", "flush chain inet vipsmith input")
	for _, next := range [][]firewall.Pair{pairs, pairs[1:]} {
		apply(t, gateway, masquerading(next))
		expectSource(server, hidden, p.gateway)
		expectSource(server, visible, p.client)
	}
	expectSource(server, client.Dial("tcp", p.front("80")), p.client)
	for _, next := range [][]firewall.Pair{nil, pairs} {
		apply(t, gateway, masquerading(next))
		expectSource(server, visible, p.client)
	}
}

// Conntrack must forget the old backend too, or the flow would stay dead.
func TestMasqueradedUDPMovesWhenItsBackendIsDeleted(t *testing.T) {
	lab.RequireIPVS(t)
	segment := lab.NewSegment(t)
	client := segment.NewHost("client", "192.0.2.10/24")
	gateway := segment.NewHost("gateway", "192.0.2.2/24", "192.0.2.100")
	gateway.SetSysctl("net/ipv4/vs/expire_nodest_conn", "1")
	flow := client.Dial("udp", "192.0.2.100:53")
	for _, address := range []string{"192.0.2.21", "192.0.2.22"} {
		segment.NewHost(address, address+"/24").Serve("udp", ":53")
		dns := service(topology.UDP, "192.0.2.100:53", address+":53")
		apply(t, gateway, masquerading(pairsOf(dns)))
		configure(t, gateway, render.Table{dns})
		lab.Eventually(t, func() error {
			if name, err := lab.AskOn(flow); name != address {
				return fmt.Errorf("%q answers: %w", name, err)
			}
			return nil
		})
	}
}
