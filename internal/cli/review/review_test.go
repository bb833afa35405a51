package review

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

func fleetOf(t *testing.T, documents ...string) *compile.Fleet {
	t.Helper()
	resolved := fleettest.Topology(t, documents...)
	return &compile.Fleet{Topology: resolved, Values: fleettest.Values(t, resolved)}
}

func compare(before, after *compile.Fleet) *Report {
	return Compare(Base{Ref: "main", Fleet: before, Values: before.Values}, after, Guard{MaxRemoval: 50})
}

const (
	site = `clusters: site: {}, gateways: gw: {cluster: "site", address: "192.0.2.2"}`
	web  = `services: web: {vip: "203.0.113.1", ports: http: port: 80, backends: a: address: "10.1.0.1"}`
)

func TestRisks(t *testing.T) {
	const (
		drained = `services: web: backends: a: weight: 0`
		spare   = `services: web: backends: b: {address: "10.1.0.2", fallback: true}`
	)
	for name, test := range map[string]struct{ before, after, kinds []string }{
		"a harmless change":    {[]string{web}, []string{web, `services: web: scheduler: "rr"`}, nil},
		"the last backend":     {[]string{web}, []string{web, `services: web: backends: a: remove: true`}, []string{noBackend, heldRemoval}},
		"a route that drops":   {[]string{web}, []string{web, `routes: all: method: "drop"`}, []string{noBackend, heldRemoval}},
		"empty already":        {[]string{web, drained}, []string{web, drained, `services: web: scheduler: "rr"`}, nil},
		"filled by Kubernetes": {[]string{web}, []string{web, drained, `services: web: kubernetes: endpoints: true`}, nil},
		"only a fallback":      {[]string{web, spare}, []string{web, spare, drained}, []string{fallbackOnly}},
		"a move, told once":    {[]string{site, web}, []string{site, web, `services: web: vip: "203.0.113.2"`}, []string{move}},
		"the last gateway":     {[]string{site, web}, []string{web}, []string{gatewayLeaves}},
		"the first gateway":    {[]string{web}, []string{site, web}, []string{gatewayLeaves}},
	} {
		report := compare(fleetOf(t, test.before...), fleetOf(t, test.after...))
		if got := slicesx.Map(report.Risks, func(r Risk) string { return r.Kind }); !slices.Equal(got, test.kinds) || !report.Changed {
			t.Errorf("%s: changed is %t, with the risks %v; want %v", name, report.Changed, report.Risks, test.kinds)
		}
	}
}

func TestAMoveOnOneHostIsARisk(t *testing.T) {
	plan := func(documents ...string) *render.HostPlan { return fleettest.Plan(t, "gw", documents...) }
	found := risks{}
	found.addHost("gw", plan(site, web), plan(site, web, `services: web: vip: "203.0.113.2"`), Guard{MaxRemoval: 50})
	if got := found.sorted(); len(got) != 1 || got[0].Kind != move || !slices.Equal(got[0].Hosts, []string{"gw"}) {
		t.Errorf("got %v", got)
	}
}

func TestAThousandGatewaysFitAComment(t *testing.T) {
	var sites strings.Builder
	for i := range 500 {
		network := fmt.Sprintf("10.%d.%d", 100+i/250, i%250)
		fmt.Fprintf(&sites, `clusters: s%[1]d: {}, pools: s%[1]d: {cluster: "s%[1]d", addresses: "%[2]s.128/25"}
gateways: {s%[1]da: {cluster: "s%[1]d", address: "%[2]s.2"}, s%[1]db: {cluster: "s%[1]d", address: "%[2]s.3"}}
`, i, network)
	}
	const shop = `services: shop: {poolSelector: "name", ports: http: port: 80, backends: a: address: "10.1.0.1"}`
	before := fleetOf(t, sites.String(), shop)
	after := fleetOf(t, sites.String(), shop, `services: shop: backends: a: weight: 0`, `gateways: s0b: remove: true`)
	report := compare(before, after)
	if len(report.Hosts) != 500 || report.ChangedHosts != 999 || len(report.Risks) != 501 {
		t.Errorf("%d groups of %d hosts, and %d risks", len(report.Hosts), report.ChangedHosts, len(report.Risks))
	}

	var out strings.Builder
	if err := report.WriteMarkdown(&out); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	if len(text) > 65_000 || strings.Count(text, "```diff\n") != strings.Count(text, "\n```\n") {
		t.Errorf("%d bytes, or an open fence", len(text))
	}
	for _, want := range []string{"has no backend", "leaves the topology", "more groups of hosts", "cut to fit"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in the comment", want)
		}
	}

	first, _ := json.Marshal(report)
	second, _ := json.Marshal(compare(before, after))
	if string(first) != string(second) {
		t.Error("two runs differ")
	}
}
