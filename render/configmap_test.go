package render_test

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

func TestNeighbors(t *testing.T) {
	const nested = `
		clusters: {"node-a": {}, "node-c": parent: "node-a"}
		gateways: {a: {cluster: "node-a", address: "1.0.0.2"}, c: {cluster: "node-c", address: "1.0.0.1"}}`
	const third = `gateways: b: {cluster: "node-b", address: "1.0.0.10"}, clusters: "node-b": `
	for layer, want := range map[string]string{
		``:                          `{"gateway_host_ip": "1.0.0.2", "gateway_neighbors": "1.0.0.1"}`,
		`gateways: c: remove: true`: `{"gateway_host_ip": "1.0.0.2"}`,
		third + `peers: ["node-a"]`: `{"gateway_host_ip": "1.0.0.2", "gateway_neighbors": "1.0.0.1, 1.0.0.10"}`,
		third + `parent: "node-c"`:  `{"gateway_host_ip": "1.0.0.2", "gateway_neighbors": "1.0.0.1"}`,
		third + `parent: "node-c", gateways: c: remove: true`:                       `{"gateway_host_ip": "1.0.0.2", "gateway_neighbors": "1.0.0.10"}`,
		third + `parent: "node-a", clusters: "node-a": configMap: format: "fornax"`: `{"gateway_host_ip": "1.0.0.2", "gateway_name": "node-a", "gateway_neighbors": "node-b=1.0.0.10,node-c=1.0.0.1"}`,
		`gateways: z: {cluster: "node-a", address: "1.0.0.9", priority: 101}`:       `{"gateway_host_ip": "1.0.0.9", "gateway_neighbors": "1.0.0.1"}`,
	} {
		t.Run(layer, func(t *testing.T) {
			wantJSON(t, render.Neighbors(fleettest.Topology(t, nested, layer).Clusters[0]).Data, want)
		})
	}
	if got := render.Neighbors(fleettest.Topology(t, nested, `gateways: a: remove: true`).Clusters[0]); got != nil {
		t.Errorf("a cluster with no gateway has %v", got)
	}
}
