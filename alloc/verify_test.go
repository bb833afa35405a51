package alloc_test

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

func TestVerify(t *testing.T) {
	for _, c := range []struct {
		name, services string
		lines          []string
		want           string
	}{
		{"no VIP", services("a"), nil, `: service "a" has no ipv4 VIP for pool "p" in the lock`},
		{"no VRID", services("a"), []string{vipA}, `: service "a" has no ipv4 VRID for pool "p" in the lock`},
		{"no VRID after a split", services(`a group: "g"`, "b"), []string{vipA, vipB, vridA + ",b group=g"}, `: service "b" has no ipv4 VRID`},
		{"twice", services("a"), []string{vipA, vridA, "site vip 10.0.0.10 pool=p services=b"}, `4:1: the lock holds vip 10.0.0.10 on segment "site" twice: for service "a" and for service "b"`},
		{"unrecorded vip", services(`a vip: "10.0.0.10"`), []string{vridA}, `warning: service "a": vip 10.0.0.10 is pinned, but not yet in the lock`},
		{"unrecorded vrid", services("a vrid: 1"), []string{vipA}, `warning: service "a": ipv4 vrid 1 is pinned`},
		{"unused", services("a"), []string{vipA, vridA, vipB}, `warning: vip 10.0.0.11 on segment "site" is no longer used by service "b"`},
		{"returned", services("a"), []string{vipA + " released=2999-01-01T00:00:00Z", vridA}, "warning: the entry of vip 10.0.0.10"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRepository(t, c.lines...).edit(c.services)
			wantOne(t, r.verify(), c.want, `run "vipsmith lock"`)
		})
	}
}

func TestVerifyRefusesAnUnrecordedPinOnAnothersValue(t *testing.T) {
	r := committed(t).edit(services("a", "b", `c vip: "10.0.0.10", vrid: 1`))
	wantOne(t, r.verify(), `belongs to service "a"`)
}

func TestWhatAHostsLayersMayChange(t *testing.T) {
	fleet := services(`a group: "g", ports: x: port: 1`, `b group: "g"`, `c gatewaySelector: "name=gw2"`, "d")
	const dualStack = `pools: p: addresses: "10.0.0.10..10.0.0.19, 2001:db8::/64"`
	r := newRepository(t, vipA, vridA, vipB).edit(dualStack, fleet).update()
	for layer, want := range map[string][]string{
		`services: a: {vip: "10.0.0.10", vrid: 1, backends: x: address: "10.1.0.1"}`: nil,
		`services: more: {vipFrom: "a", ports: y: port: 2}`:                          nil,
		`services: own: {vip: "192.0.2.1"}`:                                          nil,
		`services: d: remove: true`:                                                  nil,
		`services: {a: remove: true, b: remove: true}`:                               nil,
		`services: a: vip: "10.0.0.19"`:                                              {"4.cue:2:", `cannot change its VIPs in pool "p"`},
		`services: a: families: ["ipv4", "ipv6"]`:                                    {"cannot change its VIPs"},
		`services: d: vipFrom: "a"`:                                                  {"cannot change its VIPs"},
		`services: a: vrid: 9`:                                                       {"cannot change its VRID"},
		`services: more: {vipFrom: "a", vrid: 9}`:                                    {"cannot change its VRID"},
		`services: d: group: "g"`:                                                    {"cannot change its group"},
		`services: d: syncGroup: "s"`:                                                {"cannot change its sync group"},
		`services: c: gatewaySelector: "name=gw1"`:                                   {"cannot change which gateways hold its VIPs"},
		`services: e: pools: ["p"]`:                                                  {`cannot add a service to pool "p"`},
		`services: b: remove: true`:                                                  {`gateway "gw1" drops service "b", but keeps service "a"`},
		`gateways: gw1: address: "10.0.0.10"`:                                        {"4.cue:2:", "to a gateway"},
	} {
		t.Run(layer, func(t *testing.T) {
			host := fleettest.Topology(t, site, dualStack, fleet, layer)
			wantOne(t, r.outcome.Assignment.CheckHost("gw1", host.ServicesOn(host.Gateway("gw1"))), want...)
		})
	}
}
