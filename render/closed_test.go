package render_test

import (
	"fmt"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

func TestWhichVIPsAreClosed(t *testing.T) {
	const static = `pools: p: announce: "static"` + "\n"
	for _, c := range []struct {
		name, layer, want string
		// Most plans need no list of exceptions.
		exceptions int
	}{
		{"ports", ``, "[10.0.0.10]", 0},
		{"both families", dualStack, "[10.0.0.10 2001:db8::10]", 0},
		{"a mark", marked + `services: web: {pools: ["p"], vip: "10.0.0.10"}`, "[10.0.0.10]", 0},
		{"a mark in a static pool", static + marked + `services: web: {pools: ["p"], vip: "10.0.0.10"}`, "[10.0.0.10]", 1},
		{"an empty service that is removed", `routes: all: method: "drop", services: web: whenEmpty: "remove"`, "[10.0.0.10]", 0},
		{"a floating address", `services: ssh: {pools: ["p"], vip: "10.0.0.11"}`, "[10.0.0.10]", 0},
		{"accept", `services: web: accept: true`, "[]", 1},
		{"accept in this pool", `services: web: perPool: p: accept: true`, "[]", 1},
		{"another service of the VIP accepts", `services: tls: {vipFrom: "web", accept: true, ports: tls: port: 443}`, "[]", 1},
		{"another service of the VIP floats", static + `services: ssh: vipFrom: "web"`, "[]", 1},
		{"one router for a mark and a floating address",
			`services: {web: group: "g", ssh: {pools: ["p"], vip: "10.0.0.11", group: "g"}, fw: {pools: ["p"], vip: "10.0.0.12", group: "g", fwmark: 7}}`,
			"[10.0.0.10 10.0.0.12]", 1},
	} {
		plan := fleettest.Plan(t, "gw1", oneService, c.layer)
		if got := fmt.Sprint(plan.ClosedVIPs()); got != c.want || len(plan.Open)+len(plan.Closed) != c.exceptions {
			t.Errorf("%s: closed are %s, by the exceptions %v and %v; want %s, by %d", c.name, got, plan.Open, plan.Closed, c.want, c.exceptions)
		}
	}
}
