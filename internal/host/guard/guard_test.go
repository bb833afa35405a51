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
	const (
		other = `services: x: {vip: "203.0.113.2", ports: http: port: 80, backends: a: address: "10.0.1.1"}` + "\n"
		sorry = `services: web: backends: sorry: {address: "10.0.2.1", fallback: true}`
		pods  = `services: web: kubernetes: endpoints: true`
	)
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
		"three of a host":      {floating(70, 73), floating(70, 70), ""},
		"the only service":     {backends(1, 1), "", "every service of this host"},
		"the only address":     {floating(70, 70), "", "every service of this host"},
		"one of two services":  {backends(1, 1) + other, other, ""},
		"nothing before":       {"", "", ""},
		"another address":      {floating(70, 70), floating(71, 71), ""},
		"another service":      {backends(1, 1), other, ""},
		"two to one":           {backends(1, 2), backends(1, 1), ""},
		"three of four":        {backends(1, 4) + other, backends(1, 1) + other, `3 of the 4 backends of service "web", which is more than 50%`},
		"the only backend":     {backends(1, 1) + other, backends(1, 0) + other, `every backend of service "web"`},
		"of two services":      {backends(1, 1) + other, backends(1, 1) + other + `routes: r: method: "drop"`, `"web", and too many of 1 other service`},
		"all but a fallback":   {backends(1, 1) + sorry, backends(1, 0) + sorry, "every backend"},
		"only the fallback":    {backends(1, 1) + sorry, backends(1, 1), ""},
		"with a new port":      {backends(1, 2), strings.Replace(backends(1, 0), "80", "81", 1), "every backend"},
		"new addresses":        {backends(1, 4), backends(5, 8), ""},
		"too few new ones":     {backends(1, 4), backends(5, 5), "3 of the 4 backends"},
		"a new target port":    {backends(1, 4), backends(1, 4) + "services: web: ports: http: targetPort: 81", ""},
		"merged backends":      {backends(1, 9), backends(1, 9) + `routes: r: {method: "dr", via: "10.9.0.1"}`, ""},
		"pods instead":         {backends(1, 9), backends(1, 0) + pods, ""},
		"no more pods":         {backends(1, 0) + pods, backends(1, 0), "every backend"},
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
		if got := guard.ExcessiveRemoval(before, after, 100); got != "" {
			t.Errorf("%s: with the guard off, got %q", name, got)
		}
	}
}
