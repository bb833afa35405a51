package fleet

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

// Both sites use one subnet, and so one VIP.
const twinSites = `
clusters: {x: {}, y: {}}
gateways: {
	a: {cluster: "x", address: "192.0.2.1"}, b: {cluster: "x", address: "192.0.2.2"}, c: {cluster: "x", address: "192.0.2.3"}
	twin: {cluster: "y", address: "192.0.2.1"}
}
pools: {x: {cluster: "x", addresses: "192.0.2.100"}, y: {cluster: "y", addresses: "192.0.2.100"}}
services: web: pools: ["x", "y"]`

func rosterOf(t *testing.T, document string) *compile.Roster {
	fleet := fleettest.Topology(t, document)
	return &compile.Roster{Gateways: fleet.Gateways, Pools: fleet.Pools, Values: fleettest.Values(t, fleet)}
}

// answer reads "silent", "empty", or a role with the last number of the master that is heard.
func answer(name, pool, words string) Gateway {
	g := Gateway{Name: name, Cluster: pool}
	if words != "silent" {
		g.Summary = &status.Summary{DryRun: words == "dry"}
	}
	if role, master, hasRouter := strings.Cut(words, ":"); hasRouter {
		heard, _ := netip.ParseAddr("192.0.2." + master)
		g.Summary.Routers = []status.Router{{Pool: pool, RouterStatus: model.RouterStatus{
			Role: model.Role(role), Master: heard, VIPs: []render.Address{{IP: netip.MustParseAddr("192.0.2.100")}},
		}}}
	}
	return g
}

func TestEachVIPIsJudgedByItsOwnSegment(t *testing.T) {
	roster := rosterOf(t, twinSites)
	for answers, want := range map[string]string{
		"master:1 backup:1 backup:1": "ok [a]",
		"master:1 silent empty":      "ok [a]",
		"silent backup:1 backup:1":   "ok [a]",
		"dry backup:1 backup:1":      "ok [a]",
		"backup:9 backup:9 backup:9": "foreign-master [192.0.2.9]",
		"silent backup:9 backup:9":   "ok [192.0.2.9]",
		"fault: master:2 backup:1":   "ok [b]",
		"master:1 master:2 backup:1": "several-masters [a b]",
		"master:1 silent backup:2":   "several-masters [a b]",
		"master:1 backup:9 fault:":   "several-masters [a 192.0.2.9]",
		"fault: fault: fault:":       "no-master []",
		"fault: backup:1 backup:1":   "no-master []",
		"silent backup: fault:":      "no-master []",
		"silent fault: fault:":       "unknown []",
		"silent silent silent":       "unknown []",
		"empty empty empty":          "absent []",
	} {
		gateways := []Gateway{answer("twin", "y", "master:1")}
		for i, words := range strings.Fields(answers) {
			gateways = append(gateways, answer("abc"[i:i+1], "x", words))
		}
		var got []string
		for _, vip := range vipsOf(roster, gateways) {
			got = append(got, fmt.Sprint(vip.State, " ", vip.Masters))
		}
		if want += "; ok [twin]"; strings.Join(got, "; ") != want {
			t.Errorf("%s: got %q, want %q", answers, got, want)
		}
	}
}

func TestARouterIsKnownByItsSourceAndItsPoolByItsAddresses(t *testing.T) {
	a, b, c := answer("a", "x", "master:1"), answer("b", "x", "backup:"), answer("c", "x", "backup:")
	linkLocal := netip.MustParseAddr("fe80::3")
	b.Summary.Routers[0].Master, c.Summary.Routers[0].Source = linkLocal, linkLocal
	a.Summary.Routers[0].Pool = "its former name"
	if vips := vipsOf(rosterOf(t, twinSites), []Gateway{a, b, c}); len(vips) != 1 || fmt.Sprint(vips[0].State, vips[0].Masters) != "ok[a]" {
		t.Errorf("got %+v", vips)
	}
}

func TestVIPsOfGatewaysThatWereNotAskedAreLeftOut(t *testing.T) {
	if vips := vipsOf(rosterOf(t, twinSites), []Gateway{answer("twin", "y", "master:1")}); len(vips) != 1 || vips[0].Pool != "y" {
		t.Errorf("got %+v", vips)
	}
}
