//go:build kernel

package kernel_test

import (
	"flag"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/internal/testkit/tablegen"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestMain(m *testing.M) {
	tablegen.Seed()
	// Each change of scheduler waits for the whole kernel, so draw fewer tables.
	if err := flag.Set("rapid.checks", "40"); err != nil {
		panic(err)
	}
	m.Run()
}

var addresses = cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})

func ownsAll(render.Frontend) bool { return true }

// gateway is a host with its IPVS table open.
type gateway struct {
	*lab.Host
	*kernel.IPVS
	t testing.TB
}

func newGateway(t testing.TB) gateway {
	t.Helper()
	return openGateway(t, lab.NewHost(t, "gateway"))
}

func openGateway(t testing.TB, host *lab.Host) gateway {
	t.Helper()
	lab.RequireIPVS(t)
	ipvs, err := kernel.Open(host.Path())
	must(t, err)
	t.Cleanup(func() { must(t, ipvs.Close()) })
	return gateway{host, ipvs, t}
}

func (g gateway) read() render.Table {
	g.t.Helper()
	table, err := g.Table(g.t.Context())
	must(g.t, err)
	return table
}

// converge makes the table hold exactly these services, checks that the next
// diff is empty, and returns what that took.
func (g gateway) converge(desired ...render.VirtualService) []reconcile.Operation {
	g.t.Helper()
	operations := reconcile.Diff(desired, g.read(), ownsAll)
	must(g.t, g.Apply(g.t.Context(), operations))
	if again := reconcile.Diff(desired, g.read(), ownsAll); len(again) > 0 {
		g.t.Fatalf("the next diff has %d operations, first: %s", len(again), again[0])
	}
	return operations
}

func (g gateway) stats(of render.VirtualService) model.ServiceStats {
	g.t.Helper()
	stats, err := g.Stats(g.t.Context(), of.Frontend)
	if err != nil || len(stats) != 1 {
		g.t.Fatalf("the counters of %s are %v (%v)", of.Frontend, stats, err)
	}
	return stats[0]
}

func expectTable(t interface{ Fatalf(string, ...any) }, want, got render.Table) {
	if diff := cmp.Diff(want, got, addresses, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("table (-want +got):\n%s", diff)
	}
}

func service(protocol topology.Protocol, address string, destinations ...render.Destination) render.VirtualService {
	at := netip.MustParseAddrPort(address)
	return render.VirtualService{
		Frontend:     render.Frontend{Family: topology.FamilyOf(at.Addr()), Protocol: protocol, Address: at},
		Scheduling:   render.Scheduling{Scheduler: "rr"},
		Destinations: destinations,
	}
}

func marked(mark uint32, family topology.Family, destinations ...render.Destination) render.VirtualService {
	return render.VirtualService{
		Frontend: render.Frontend{Family: family, Mark: mark}, Scheduling: render.Scheduling{Scheduler: "rr"}, Destinations: destinations,
	}
}

func nat(address string) render.Destination {
	return render.Destination{Address: netip.MustParseAddrPort(address), Method: topology.MethodNAT, Weight: 1}
}

func direct(address string) render.Destination {
	destination := nat(address)
	destination.Method = topology.MethodDirect
	return destination
}

func tunnel(address, kind string, port uint16, checksum string) render.Destination {
	destination := nat(address)
	destination.Method, destination.Tunnel = topology.MethodTunnel, topology.Tunnel{Type: kind, Port: port, Checksum: checksum}
	return destination
}

func ipip(address string) render.Destination { return tunnel(address, "ipip", 0, "nocsum") }

func weighted(weight uint32, destination render.Destination) render.Destination {
	destination.Weight = weight
	return destination
}

// largeTable is sorted, and no two of its destinations in a row weigh the same.
func largeTable(services, destinations int) render.Table {
	table := make(render.Table, services)
	vip := netip.MustParseAddr("198.18.0.0")
	for i := range table {
		vip = vip.Next()
		table[i] = service(topology.TCP, vip.String()+":80")
		backend := netip.MustParseAddr("10.1.0.0")
		for j := range destinations {
			backend = backend.Next()
			table[i].Destinations = append(table[i].Destinations, weighted(uint32(1+j%100), nat(backend.String()+":8080")))
		}
	}
	return table
}
