//go:build kernel || network

package snat_test

import (
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/lab"
	"github.com/vipsmith/vipsmith/internal/snat"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func service(protocol topology.Protocol, frontend, backend string) render.VirtualService {
	at := netip.MustParseAddrPort(frontend)
	return render.VirtualService{
		Frontend:     render.Frontend{Family: topology.FamilyOf(at.Addr()), Protocol: protocol, Address: at},
		Scheduling:   render.Scheduling{Scheduler: "rr"},
		Destinations: []render.Destination{{Address: netip.MustParseAddrPort(backend), Method: topology.MethodNAT, Weight: 1}},
	}
}

func marked(mark uint32, backend string) render.VirtualService {
	entry := service(topology.TCP, backend, backend)
	entry.Frontend = render.Frontend{Family: entry.Frontend.Family, Mark: mark}
	return entry
}

func pairsOf(services ...render.VirtualService) []snat.Pair {
	var pairs []snat.Pair
	for _, entry := range services {
		pairs = append(pairs, snat.Pairs(entry)...)
	}
	return pairs
}

// apply checks that Diff foretells Apply, and finds nothing after it.
func apply(t *testing.T, host *lab.Host, pairs []snat.Pair) snat.Change {
	t.Helper()
	table := snat.Table{NamespacePath: host.Path()}
	foretold, err := table.Diff(t.Context(), pairs)
	if err != nil {
		t.Fatal(err)
	}
	change, err := table.Apply(t.Context(), pairs)
	if err != nil || change != foretold {
		t.Fatalf("Apply gives %q (%v), after Diff gave %q", change, err, foretold)
	}
	if left, err := table.Diff(t.Context(), pairs); err != nil || left != (snat.Change{}) {
		t.Fatalf("the next diff is %q (%v)", left, err)
	}
	return change
}
