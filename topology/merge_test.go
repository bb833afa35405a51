package topology_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// merge applies each document as a layer. The n-th is the file n/a.cue.
func merge(t *testing.T, merged topology.Merged, documents ...string) topology.Merged {
	t.Helper()
	for i, document := range documents {
		dir := fmt.Sprint(i + 1)
		result := schema.Evaluate(schema.Files{dir + "/a.cue": []byte("package topology\n" + document)}, dir)
		layer, found := topology.NewLayer(dir, result.Values)
		if found = append(found, result.Diagnostics...); len(found) > 0 {
			t.Fatal(found)
		}
		if merged, found = merged.With(layer); len(found) > 0 {
			t.Fatal(found)
		}
	}
	return merged
}

func wantHistory(t *testing.T, n *topology.Node, want ...string) {
	t.Helper()
	var got []string
	for ; n != nil; n = n.Overrode {
		got = append(got, fmt.Sprintf("%s at %s:%d", n, n.Position.File, n.Position.Line))
	}
	if !slices.Equal(got, want) {
		t.Errorf("history is %q, want %q", got, want)
	}
}

func TestAValueRemembersWhatItOverrode(t *testing.T) {
	merged := merge(t, topology.Merged{}, `clusters: site: {}
		gateways: gw: {cluster: "site", address: "192.0.2.2"}
		pools: main: {cluster: "site", addresses: "192.0.2.100"}
		services: web: {pools: ["main"], scheduler: "rr"}`,
		`services: web: scheduler: "lc"`,
		`services: web: perPool: main: scheduler: "sed"`,
		`services: web: perPool: main: scheduler: "nq"`)
	wantHistory(t, merged.Root().Field("services", "web", "scheduler"), `"lc" at 2/a.cue:2`, `"rr" at 1/a.cue:5`)

	resolved, found := topology.Resolve(merged)
	if len(found) > 0 {
		t.Fatal(found)
	}
	wantHistory(t, resolved.Services[0].Source.Field("scheduler"),
		`"nq" at 4/a.cue:2`, `"sed" at 3/a.cue:2`, `"lc" at 2/a.cue:2`, `"rr" at 1/a.cue:5`)
}

func TestARemovalRemembersItsObjectAndLeavesTheEarlierMergeAlone(t *testing.T) {
	fleet := merge(t, topology.Merged{}, "\nroutes: near: method: \"dr\"")
	routes := merge(t, fleet, `routes: near: remove: true`).Root().Field("routes")
	if len(routes.Children) != 0 || len(routes.Removals) != 1 {
		t.Fatalf("%d routes and %d removals, want 0 and 1", len(routes.Children), len(routes.Removals))
	}
	wantHistory(t, routes.Removals[0], "a struct at 1/a.cue:2", "a struct at 1/a.cue:3")
	wantHistory(t, fleet.Root().Field("routes", "near", "method"), `"dr" at 1/a.cue:3`)
}

func TestGatewaysOfOneSegmentCannotShareAnAddress(t *testing.T) {
	_, found := topology.Resolve(merge(t, topology.Merged{}, `clusters: fleet: {}
		for site in ["east", "west"] {pools: (site): {cluster: "fleet", segment: site, addresses: "10.0.0.100"}}
		for name, site in {a: "east", b: "west", c: "east"} {gateways: (name): {cluster: "fleet", address: "10.0.0.2", pools: [site]}}`))
	if found = found.Sorted(); len(found) != 1 || found[0].Message != `gateway "c" has the same address as gateway "a", 10.0.0.2` {
		t.Errorf("found:\n%s", found)
	}
}
