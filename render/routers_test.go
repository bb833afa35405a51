package render_test

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	got, err := json.Marshal(value)
	var compact bytes.Buffer
	if err == nil {
		err = json.Compact(&compact, []byte(want))
	}
	if diff := cmp.Diff(compact.String(), string(got)); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestTheRoutersOfAHost(t *testing.T) {
	plan := fleettest.Plan(t, "gw1", oneService, dualStack+`
		gateways: {gw1: {address6: "2001:db8::1", interface: "bond0"}, gw2: address6: "2001:db8::2"}
		pools: p: vrrp: {
			version: 2, passwordFile: "/etc/vrrp", interval: "2s", preempt: false, interface: "eth9"
			unicast: true, peers: ["10.0.0.1", "10.0.0.2", "10.0.0.9", "10.0.0.9", "2001:db8::9"]
		}
		services: {web: {group: "g", syncGroup: "s"}, mail: {pools: ["p"], vip: "10.0.0.11", group: "g"}, other: {pools: ["p"], gatewaySelector: "name=gw2"}}`)
	wantJSON(t, plan.Routers, `[{
		"vrid": 1, "family": "ipv4", "pool": "p", "services": ["mail", "web"],
		"vips": [{"address": "10.0.0.10", "interface": "bond0"}, {"address": "10.0.0.11", "interface": "bond0"}],
		"vrrpVersion": 2, "interface": "eth9", "interval": "2s", "preempt": false, "unicast": true, "passwordFile": "/etc/vrrp", "syncGroup": "s",
		"peers": [{"gateway": "gw2", "address": "10.0.0.2"}, {"address": "10.0.0.9"}]
	}, {
		"vrid": 1, "family": "ipv6", "pool": "p", "services": ["web"], "vips": [{"address": "2001:db8::10", "interface": "bond0"}],
		"vrrpVersion": 3, "interface": "eth9", "interval": "2s", "preempt": false, "unicast": true, "syncGroup": "s",
		"peers": [{"gateway": "gw2", "address": "2001:db8::2"}, {"address": "2001:db8::9"}]
	}]`)
	wantJSON(t, plan.Addresses, `[]`)
}

func TestWhoHoldsAVIPWithoutVRRP(t *testing.T) {
	for announce, want := range map[string]string{"static": `[{"address": "10.0.0.10", "interface": "lo"}]`, "none": `[]`} {
		plan := fleettest.Plan(t, "gw2", oneService, `pools: p: {interface: "lo", announce: "`+announce+`"}, services: ssh: vipFrom: "web"`)
		wantJSON(t, plan.Addresses, want)
		wantJSON(t, plan.Routers, `[]`)
	}
}

func TestVRIDPlan(t *testing.T) {
	const more = `gateways: gw0: {cluster: "site", address: "10.0.0.3"}, services: ssh: vipFrom: "web"`
	fleet := fleettest.Topology(t, oneService, more)
	values := fleettest.Values(t, fleet)
	withMembers := func(members string) string {
		return `{"version": 1, "pool": "p", "segment": "site", "routers": [
			{"vrid": 1, "family": "ipv4", "services": ["ssh", "web"], "vips": ["10.0.0.10"], "members": [` + members + `]}]}`
	}
	wantJSON(t, json.RawMessage(render.PoolPlan(fleet.Pools[0], values, func(string) *render.HostPlan { return nil }).JSON()),
		withMembers(`{"gateway": "gw1", "priority": 150}, {"gateway": "gw0", "priority": 100}, {"gateway": "gw2", "priority": 100}`))

	own := map[string]*render.HostPlan{
		"gw0": fleettest.Plan(t, "gw0", oneService, more, `services: {web: remove: true, ssh: remove: true}`),
		"gw2": fleettest.Plan(t, "gw2", oneService, more, `gateways: gw2: priority: 200`),
	}
	wantJSON(t, render.PoolPlan(fleet.Pools[0], values, func(gateway string) *render.HostPlan { return own[gateway] }), withMembers(`{"gateway": "gw2", "priority": 200}, {"gateway": "gw1", "priority": 150}`))
}
