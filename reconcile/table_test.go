package reconcile_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func ownsAll(render.Frontend) bool { return true }

func service(port uint16, destinations ...render.Destination) render.VirtualService {
	address := netip.AddrPortFrom(netip.MustParseAddr("192.0.2.1"), port)
	return render.VirtualService{
		Frontend:     render.Frontend{Family: topology.IPv4, Protocol: topology.TCP, Address: address},
		Scheduling:   render.Scheduling{Scheduler: "wlc"},
		Destinations: destinations,
	}
}

func backend(host byte, weight uint32) render.Destination {
	return render.Destination{
		Address: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 1, 0, host}), 80), Method: topology.MethodNAT, Weight: weight,
	}
}

func expectLines[T fmt.Stringer](t *testing.T, operations []T, want ...string) {
	t.Helper()
	var got []string
	for _, operation := range operations {
		got = append(got, operation.String())
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("operations (-want +got):\n%s", diff)
	}
}

func TestOrderSpansServices(t *testing.T) {
	limited := backend(3, 10)
	limited.MaxConnections = 100
	observed := render.Table{service(1, backend(1, 10)), service(2, backend(1, 10), backend(2, 10), backend(3, 10)), service(3, backend(1, 1))}
	desired := render.Table{service(2, backend(1, 5), limited), service(3, backend(1, 2)), service(4, backend(1, 0))}
	expectLines(t, reconcile.Diff(desired, observed, ownsAll),
		"edit destination 10.1.0.1:80 of tcp 192.0.2.1:3: weight 1 -> 2",
		"add service tcp 192.0.2.1:4: scheduler wlc",
		"add destination 10.1.0.1:80 of tcp 192.0.2.1:4: method nat, weight 0",
		"edit destination 10.1.0.1:80 of tcp 192.0.2.1:2: weight 10 -> 5",
		"edit destination 10.1.0.3:80 of tcp 192.0.2.1:2: maxConnections unset -> 100",
		"delete destination 10.1.0.2:80 of tcp 192.0.2.1:2",
		"delete service tcp 192.0.2.1:1",
	)
}

func TestServiceEditNamesOnlyWhatChanges(t *testing.T) {
	before, after := service(80), service(80)
	before.Scheduling = render.Scheduling{Scheduler: "sh", Flags: 1, Engine: "sip"}
	after.Scheduling = render.Scheduling{Scheduler: "mh", Flags: 1, Persistence: render.Persistence{Seconds: 30, PrefixLength: 24}}
	expectLines(t, reconcile.Diff(render.Table{after}, render.Table{before}, ownsAll),
		"edit service tcp 192.0.2.1:80: scheduler sh -> mh, persistence unset -> 30s per /24, engine sip -> unset")
}

func TestTunnelOptionsFollowTheMethod(t *testing.T) {
	table := func(method topology.Method, tunnel topology.Tunnel) render.Table {
		destination := backend(1, 10)
		destination.Method, destination.Tunnel = method, tunnel
		return render.Table{service(80, destination)}
	}
	gue := topology.Tunnel{Type: "gue", Port: 6080, Checksum: "csum"}
	ipip := topology.Tunnel{Type: "ipip", Checksum: "nocsum"}

	expectLines(t, reconcile.Diff(table(topology.MethodDirect, gue), table(topology.MethodTunnel, gue), ownsAll),
		"edit destination 10.1.0.1:80 of tcp 192.0.2.1:80: method tunnel -> dr, tunnel gue port 6080 csum -> unset")
	expectLines(t, reconcile.Diff(table(topology.MethodDirect, gue), table(topology.MethodDirect, topology.Tunnel{}), ownsAll))
	expectLines(t, reconcile.Diff(table(topology.MethodTunnel, topology.Tunnel{}), table(topology.MethodTunnel, ipip), ownsAll))
}

func TestAddressesAreAddedBeforeOwnedOnesAreDeleted(t *testing.T) {
	on := func(name, ip string) render.Address {
		return render.Address{IP: netip.MustParseAddr(ip), Interface: name}
	}
	foreign, adopted := on("eth0", "192.0.2.9"), on("eth0", "192.0.2.2")
	observed := []render.Address{on("eth0", "192.0.2.1"), adopted, foreign}
	desired := []render.Address{on("eth1", "192.0.2.1"), adopted, on("eth0", "2001:db8::1"), on("eth0", "2001:db8::1")}
	owns := func(address render.Address) bool { return address != foreign && address != adopted }
	expectLines(t, reconcile.DiffAddresses(desired, observed, owns),
		"add address 192.0.2.1/32 to eth1",
		"add address 2001:db8::1/128 to eth0",
		"delete address 192.0.2.1/32 from eth0",
	)
}
