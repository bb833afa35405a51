//go:build network

package firewall_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/nftables"

	"github.com/vipsmith/vipsmith/internal/dataplane/firewall"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

var somePairs = pairsOf(
	service(topology.TCP, "192.0.2.100:80", "10.1.0.1:8080"),
	service(topology.UDP, "[2001:db8::100]:53", "[fd00::1]:53"),
	marked(7, "10.1.0.1:0"),
)

var everyRule = firewall.Rules{
	Masqueraded: somePairs,
	OneSided:    []render.Frontend{somePairs[1].Frontend, somePairs[2].Frontend},
	Closed:      []netip.Addr{somePairs[0].Frontend.Address.Addr(), somePairs[1].Frontend.Address.Addr()},
	Local:       []render.Frontend{somePairs[0].Frontend, somePairs[2].Frontend},
	Forwarded: []firewall.Forwarded{
		{Frontend: somePairs[0].Frontend, By: [6]byte{2, 0, 0, 0, 0, 1}}, {Frontend: somePairs[1].Frontend, By: [6]byte{2, 0, 0, 0, 0, 1}},
		{Frontend: somePairs[2].Frontend, By: [6]byte{2, 0, 0, 0, 0, 2}},
	},
	Guard: firewall.Guard{
		Families: []topology.Family{topology.IPv4, topology.IPv6},
		Links:    []string{"eth0", "bond0.100"},
		VIPs:     []netip.Addr{somePairs[0].Frontend.Address.Addr()},
		Backends: []render.Address{{IP: somePairs[0].Destination.Addr(), Interface: "eth0"}, {IP: somePairs[1].Destination.Addr(), Interface: "eth0"}},
	},
	NoRedirects: true,
}

func newHost(t *testing.T) *lab.Host {
	t.Helper()
	lab.RequirePrograms(t, "nft")
	return lab.NewHost(t, "gateway")
}

func TestTableFollowsThePairsAndLeavesOthersAlone(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	host.Run("nft", "add table ip vipsmith; add table inet other { chain input { type filter hook input priority 0; counter; }; }")
	others := host.Run("nft", "list ruleset")
	for _, step := range []struct {
		pairs []firewall.Pair
		want  firewall.Change
		shows string
	}{
		{nil, firewall.Change{}, ""},
		{somePairs[:1], firewall.Change{Action: firewall.Create, Added: 2}, "192.0.2.100 . tcp . 80"},
		{slices.Concat(somePairs, somePairs), firewall.Change{Action: firewall.Update, Added: 3}, "2001:db8::100 . udp . 53"},
		{somePairs[2:], firewall.Change{Action: firewall.Update, Removed: 3}, "0x00000007"},
		{nil, firewall.Change{Action: firewall.Delete}, ""},
	} {
		if got := apply(t, host, masquerading(step.pairs)); got != step.want {
			t.Errorf("change %q, want %q", got, step.want)
		}
		if listing := host.Run("nft", "list ruleset"); !strings.Contains(listing, step.shows) {
			t.Errorf("nft shows no %q:\n%s", step.shows, listing)
		}
	}
	if now := host.Run("nft", "list ruleset"); now != others {
		t.Errorf("the ruleset was:\n%s\nand is:\n%s", others, now)
	}
}

func TestOneTransactionForAChangeAndNoneWithout(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	var conn *nftables.Conn
	monitor := nftables.NewMonitor(nftables.WithMonitorEventBuffer(100))
	var transactions chan *nftables.MonitorEvents
	if err := host.Do(func() (err error) {
		conn = &nftables.Conn{}
		transactions, err = conn.AddGenerationalMonitor(monitor)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	defer monitor.Close()

	apply(t, host, masquerading(somePairs[:2]))
	apply(t, host, masquerading(somePairs[:2]))
	apply(t, host, masquerading(somePairs[1:]))
	host.Run("nft", "add table ip end")
	count := 0
	for transaction := range transactions {
		if table, ok := transaction.Changes[0].Data.(*nftables.Table); ok && table.Name == "end" {
			break
		}
		count++
	}
	if count != 2 {
		t.Errorf("two changes took %d transactions", count)
	}
}

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	apply(t, host, everyRule)
	original := host.Run("nft", "list ruleset")
	for edit, want := range map[string]firewall.Action{
		"flush chain inet vipsmith untrack":                                   firewall.Rebuild,
		"flush set inet vipsmith guarded_links":                               firewall.Update,
		"flush ruleset":                                                       firewall.Create,
		"flush set inet vipsmith masqueraded_marks_ipv4":                      firewall.Update,
		"add element inet vipsmith destinations_ipv6 { fd00::9 }":             firewall.Update,
		"flush chain inet vipsmith postrouting":                               firewall.Rebuild,
		"insert rule inet vipsmith input accept":                              firewall.Rebuild,
		"add rule inet vipsmith output ct original ip daddr 192.0.2.1 accept": firewall.Rebuild,
		"add chain inet vipsmith input { policy drop; }":                      firewall.Rebuild,
		"add chain inet vipsmith extra":                                       firewall.Rebuild,
		"add table inet vipsmith { flags dormant; }":                          firewall.Rebuild,
		"flush chain inet vipsmith postrouting; add rule inet vipsmith postrouting masquerade; add rule inet vipsmith postrouting masquerade": firewall.Rebuild,
	} {
		host.Run("nft", edit)
		if got := apply(t, host, everyRule); got.Action != want {
			t.Errorf("after %q: %s, want %s", edit, got, want)
		}
		if now := host.Run("nft", "list ruleset"); now != original {
			t.Errorf("after %q the ruleset is:\n%s", edit, now)
		}
	}
}

// Operators save and restore their ruleset with nft.
func TestListingLoadsBack(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	apply(t, host, everyRule)
	listing := host.Run("nft", "list ruleset")
	host.Run("nft", "flush ruleset\n"+listing)
	apply(t, host, everyRule)
	if now := host.Run("nft", "list ruleset"); now != listing {
		t.Errorf("the ruleset is:\n%s", now)
	}
}

func TestLargeListsApply(t *testing.T) {
	t.Parallel()
	const services = 20_000
	host := newHost(t)
	var pairs []firewall.Pair
	for i := range services + 1 {
		pairs = append(pairs, pairsOf(service(topology.TCP, fmt.Sprintf("[2001:db8::%x]:80", i), fmt.Sprintf("[fd00::%x]:80", i)))...)
	}
	if got := apply(t, host, masquerading(pairs[1:])); got.Added != 2*services {
		t.Errorf("loading: %s", got)
	}
	if got := apply(t, host, masquerading(pairs[:1])); got.Removed != 2*services {
		t.Errorf("replacing: %s", got)
	}
}

func TestBadCallsChangeNothing(t *testing.T) {
	t.Parallel()
	host := newHost(t)
	apply(t, host, masquerading(somePairs))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := inside(cancelled, host, firewall.Apply, &firewall.Set{}); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled: %v", err)
	}
	if got := apply(t, host, masquerading(somePairs)); got != (firewall.Change{}) {
		t.Errorf("the table needed this: %s", got)
	}
}

func TestAnUpdateWritesOnlyWhatHasChanged(t *testing.T) {
	t.Parallel()
	host, set := newHost(t), setOf(masquerading(somePairs[:1]))
	for i, step := range []struct {
		rules firewall.Rules
		times int32
		want  firewall.Change
	}{
		{firewall.Rules{}, 1, firewall.Change{Action: firewall.Create, Added: 2}},
		{masquerading(somePairs[:1]), 1, firewall.Change{}},
		{masquerading(somePairs[1:2]), 1, firewall.Change{Action: firewall.Update, Added: 2}},
		{masquerading(somePairs[:1]), -1, firewall.Change{}},
		{masquerading(somePairs[:1]), -1, firewall.Change{Action: firewall.Update, Removed: 2}},
		{firewall.Rules{Closed: everyRule.Closed}, 1, firewall.Change{Action: firewall.Rebuild, Added: 4}},
	} {
		set.Add(step.rules, step.times)
		got, err := inside(t.Context(), host, firewall.ApplyChanges, set)
		if left, _ := inside(t.Context(), host, firewall.Diff, set); err != nil || got != step.want || left != (firewall.Change{}) {
			t.Fatalf("step %d gives %q (%v), and leaves %q; want %q", i, got, err, left, step.want)
		}
	}
}
