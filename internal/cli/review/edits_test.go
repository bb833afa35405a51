package review

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/model"
)

const pooled = site + `
pools: p: {cluster: "site", addresses: "192.0.2.100..192.0.2.199"}
pools: s: {cluster: "site", addresses: "192.0.2.200", announce: "static"}
services: web: {pools: ["p"], vip: "192.0.2.100", ports: http: {port: 80, targetPort: 8080}, check: {type: "http", path: "/healthz"}, backends: a: address: "10.1.0.1"}
services: sig: {pools: ["p"], vip: "192.0.2.101", ports: {s: {port: 9, protocol: "sctp"}, t: {port: 10, protocol: "sctp"}}, backends: a: address: "10.1.0.2"}
services: mark: {fwmark: 7, backends: a: address: "10.1.0.3"}
services: float: pools: ["s"]`

func summaries(report *Report) []string {
	return slicesx.Map(report.Risks, func(r Risk) string { return fmt.Sprint(r.Kind, " ", r.Services, " ", r.Trial, " ", r.Details) })
}

func TestEditsAndWhatTheTrialCovers(t *testing.T) {
	before := fleetOf(t, pooled)
	for document, want := range map[string]string{
		`services: web: backends: a: weight: 5`:                      "",
		`services: web: backends: b: address: "10.1.0.9"`:            "",
		`services: web: check: path: "/helthz"`:                      "check [web] before [path: /healthz -> /helthz]",
		`services: web: check: interval: "9s"`:                       "check [web] none [interval: 2s -> 9s]",
		`services: mark: check: {type: "ping"}`:                      "check [mark] before [type: (none) -> ping]",
		`services: web: backends: a: check: type: "none"`:            "check [web] before [type: http -> (none)]",
		`services: web: ports: http: targetPort: 8008`:               "port [web] before-and-after [targetPort: 8080 -> 8008]",
		`services: web: ports: http: port: 81`:                       "port [web] none [port: 80 -> 81]",
		`services: mark: fwmark: 8`:                                  "port [mark] none [fwmark: 7 -> 8]",
		`services: web: snat: true`:                                  "method [web] after [snat: false -> true]",
		`services: {sig: method: "dr", mark: method: "dr"}`:          "method [mark sig] none [method: nat -> dr]",
		`pools: p: interface: "eht0"`:                                "interface [sig web] before [interface: (none) -> eht0]",
		`pools: s: interface: "eht0"`:                                "interface [] before [interface: (none) -> eht0]",
		`gateways: gw: track: ["eth1"]`:                              "interface [sig web] before [track: (none) -> eth1]",
		`gateways: gw: syncInterface: "eth1"`:                        "interface [] none [syncInterface: (none) -> eth1]",
		`services: web: track: up: interface: "eth1"`:                "tracker [web] before [add up]",
		`services: web: track: up: {interface: "eth1", weight: -60}`: "tracker [web] none [add up]",
		`pools: p: vrrp: preempt: false`:                             "vrrp [sig web] none [preempt: true -> false]",
		`services: api: {pools: ["p"], vip: "192.0.2.102"}`:          "new-vip [api] before [192.0.2.102]",
		`services: web: remove: true`:                                "removal [web] none [tcp 192.0.2.100:80]",
		`services: sig: ports: t: remove: true`:                      "removal [sig] none [sctp 192.0.2.101:10]",
		`services: float: remove: true`:                              "removal [] none [192.0.2.200]",
	} {
		if got := strings.Join(summaries(compare(before, fleetOf(t, pooled, document))), "; "); got != want {
			t.Errorf("%s\n got %s\nwant %s", document, got, want)
		}
	}
}

func TestAllowOutageLiftsTheTrialOfOneService(t *testing.T) {
	before, after := fleetOf(t, pooled), fleetOf(t, pooled, `services: {web: check: path: "/up", mark: check: type: "ping"}`)
	report := Compare(Base{Fleet: before, Values: before.Values}, after, Guard{MaxRemoval: 50, Allowed: model.Allowances{Outages: []string{"web"}}})
	want := []string{"check [mark] before [type: (none) -> ping]", "check [web] allowed [path: /healthz -> /up]"}
	if got := summaries(report); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestADetailIsCodeInMarkdown(t *testing.T) {
	var out strings.Builder
	if err := compare(fleetOf(t, pooled), fleetOf(t, pooled, `services: web: check: path: "/@everyone"`)).WriteMarkdown(&out); err != nil {
		t.Fatal(err)
	}
	if want := "  - `path: /healthz -> /@everyone`\n"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in:\n%s", want, &out)
	}
}
