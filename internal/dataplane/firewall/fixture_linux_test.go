//go:build kernel || network

package firewall_test

import (
	"context"
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane/firewall"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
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

func pairsOf(services ...render.VirtualService) []firewall.Pair {
	var pairs []firewall.Pair
	for _, entry := range services {
		pairs = append(pairs, firewall.Pairs(entry)...)
	}
	return pairs
}

func masquerading(pairs []firewall.Pair) firewall.Rules { return firewall.Rules{Masqueraded: pairs} }

func setOf(rules firewall.Rules) *firewall.Set {
	set := &firewall.Set{}
	set.Add(rules, 1)
	return set
}

// inside calls a function of the package in a host's namespace.
func inside(ctx context.Context, host *lab.Host, call func(context.Context, *firewall.Set) (firewall.Change, error), set *firewall.Set) (change firewall.Change, err error) {
	err = host.Do(func() error {
		change, err = call(ctx, set)
		return err
	})
	return change, err
}

// apply checks that Diff foretells Apply, and finds nothing after it.
func apply(t *testing.T, host *lab.Host, rules firewall.Rules) firewall.Change {
	t.Helper()
	foretold, err := inside(t.Context(), host, firewall.Diff, setOf(rules))
	if err != nil {
		t.Fatal(err)
	}
	change, err := inside(t.Context(), host, firewall.Apply, setOf(rules))
	if err != nil || change != foretold {
		t.Fatalf("Apply gives %q (%v), after Diff gave %q", change, err, foretold)
	}
	if left, err := inside(t.Context(), host, firewall.Diff, setOf(rules)); err != nil || left != (firewall.Change{}) {
		t.Fatalf("the next diff is %q (%v)", left, err)
	}
	return change
}
