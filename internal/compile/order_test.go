package compile

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/render"
)

// randomLayers returns two layers, as statements that may stand in any order.
func randomLayers(random *rand.Rand) [2][]string {
	var layers [2][]string
	add := func(layer int, format string, args ...any) {
		layers[layer] = append(layers[layer], fmt.Sprintf(format, args...))
	}
	for site := range 3 {
		add(0, `clusters: c%d: peers: ["c%d"]`, site, random.IntN(3))
		add(0, `pools: p%d: {cluster: "c%[1]d", addresses: "10.%[1]d.0.0/28"}`, site)
		add(0, `routes: r%d: {prefix: "172.16.%[1]d.0/24", method: "nat", via: "172.17.0.1"}`, site)
		for gateway := range 2 {
			add(0, `gateways: g%d%d: {cluster: "c%[1]d", address: "10.%[1]d.1.%[2]d"}`, site, gateway)
		}
	}
	for service := range 10 {
		add(0, `services: s%d: poolSelector: "name!=p%d"`, service, 1+random.IntN(3))
		add(0, `services: s%d: ports: a: port: %d`, service, 1+random.IntN(1000))
		add(1, `services: s%d: group: "g%d"`, service, random.IntN(6))
		add(1, `services: s%d: backends: b0: remove: true`, service)
		for backend := range 4 {
			add(0, `services: s%d: backends: b%d: address: "172.16.%d.%d"`, service, backend, random.IntN(5), 1+random.IntN(2))
			add(random.IntN(2), `services: s%d: perPool: p0: backends: b%d: weight: %d`, service, 1+backend%3, 1+backend%3)
		}
	}
	return layers
}

// scatter spreads each layer's statements over random files and directories.
func scatter(layers [2][]string, random *rand.Rand) fstest.MapFS {
	files := fstest.MapFS{}
	for layer, statements := range layers {
		for _, i := range random.Perm(len(statements)) {
			name := fmt.Sprintf("layers/%d/%s%d.cue", layer, []string{"", "a/", "a/b/", "c/"}[random.IntN(4)], random.IntN(3))
			if files[name] == nil {
				files[name] = documentOf()
			}
			files[name].Data = append(files[name].Data, statements[i]+"\n"...)
		}
	}
	return files
}

func everythingRendered(t *testing.T, files fstest.MapFS) string {
	t.Helper()
	fleet, err := New(sandbox.DefaultLimits).Fleet(t.Context(), sourcesOf(t, files, ""), FleetOptions{Update: &alloc.Options{}})
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	output.Write(fleet.Update.Lock.Bytes())
	for _, cluster := range fleet.Topology.Clusters {
		output.Write(render.Neighbors(cluster).YAML())
	}
	for _, pool := range fleet.Topology.Pools {
		output.Write(fleet.VRIDPlan(pool).JSON())
	}
	for _, gateway := range fleet.Topology.Gateways {
		output.Write(fleet.HostPlan(gateway.Name).JSON())
	}
	return output.String()
}

func TestOrderNeverChangesTheOutput(t *testing.T) {
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		layers := randomLayers(random)
		want := everythingRendered(t, scatter(layers, random))
		for range 2 {
			if diff := cmp.Diff(want, everythingRendered(t, scatter(layers, random))); diff != "" {
				t.Fatalf("seed %d:\n%s", seed, diff)
			}
		}
	}
}
