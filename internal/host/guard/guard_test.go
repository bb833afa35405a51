package guard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/host/guard"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

func TestWhatCountsAsARemoval(t *testing.T) {
	const site = `clusters: c: {}, gateways: gw: {cluster: "c", address: "192.0.2.1"}, pools: p: {cluster: "c", addresses: "192.0.2.64/26"}`
	each := func(first, last int, format string) string {
		var text strings.Builder
		for i := first; i <= last; i++ {
			fmt.Fprintf(&text, format+"\n", i)
		}
		return text.String()
	}
	floating := func(first, last int) string {
		return each(first, last, `services: s%d: {pools: ["p"], vip: "192.0.2.%[1]d"}`)
	}
	backends := func(first, last int) string {
		return "services: web: {vip: \"203.0.113.1\", ports: http: port: 80}\n" + each(first, last, `services: web: backends: b%d: address: "10.0.0.%[1]d"`)
	}
	for name, c := range map[string]struct{ before, after, want string }{
		"half":                 {backends(1, 8), backends(5, 8), ""},
		"more than half":       {backends(1, 9), backends(3, 6), "5 of this host's 9 destinations"},
		"three":                {backends(1, 3), "", ""},
		"new addresses":        {backends(1, 4), backends(5, 8), "4 of this host's 4 destinations"},
		"merged backends":      {backends(1, 9) + `routes: r: {method: "dr", via: "10.9.0.1"}`, "", ""},
		"floating addresses":   {floating(70, 74) + backends(1, 1), floating(74, 74) + backends(1, 1), "4 of this host's 6 services"},
		"ports for those":      {floating(70, 74), floating(70, 74) + "services: [string]: ports: http: port: 80", ""},
		"no longer announced":  {floating(70, 74) + "services: [string]: ports: http: port: 80", floating(70, 74) + "services: [string]: ports: http: port: 80\npools: p: announce: \"none\"", "5 of this host's 5 VIPs"},
		"and their ports gone": {floating(70, 74) + "services: [string]: ports: http: port: 80", floating(70, 74), "5 of this host's 5 services"},
	} {
		before, after := fleettest.Plan(t, "gw", site, c.before), fleettest.Plan(t, "gw", site, c.after)
		got := guard.ExcessiveRemoval(before, after, 50)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
