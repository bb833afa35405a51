// Package fleettest turns CUE text into topologies and plans, for tests.
package fleettest

import (
	"fmt"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// Resolve merges documents, each a layer of its own. They have no package
// clause, and are named 1.cue, 2.cue and so on.
func Resolve(t testing.TB, documents ...string) (*topology.Topology, topology.Diagnostics) {
	t.Helper()
	var merged topology.Merged
	var found topology.Diagnostics
	for i, document := range documents {
		name := fmt.Sprintf("%d.cue", i+1)
		result := schema.Evaluate(schema.Files{name: []byte("package topology\n" + document)}, ".")
		if len(result.Diagnostics) > 0 {
			t.Fatal(result.Diagnostics)
		}
		layer, invalid := topology.NewLayer(name, result.Values)
		next, conflicts := merged.With(layer)
		merged, found = next, append(append(found, invalid...), conflicts...)
	}
	resolved, unresolved := topology.Resolve(merged)
	return resolved, append(found, unresolved...)
}

// Topology is Resolve for documents that must be valid.
func Topology(t testing.TB, documents ...string) *topology.Topology {
	t.Helper()
	resolved, found := Resolve(t, documents...)
	mustBeValid(t, found)
	return resolved
}

// Values allocates a topology's VIPs and VRIDs into an empty lock.
func Values(t testing.TB, fleet *topology.Topology) *alloc.Assignment {
	t.Helper()
	outcome, found := alloc.Update(fleet, &alloc.Lock{}, alloc.Options{})
	mustBeValid(t, found)
	return outcome.Assignment
}

// Plan renders a host's plan from documents that must be valid.
func Plan(t testing.TB, host string, documents ...string) *render.HostPlan {
	t.Helper()
	fleet := Topology(t, documents...)
	plan, found := render.Host(fleet, Values(t, fleet), host)
	mustBeValid(t, found)
	return plan
}

func mustBeValid(t testing.TB, found topology.Diagnostics) {
	t.Helper()
	if found.HasErrors() {
		t.Fatal(found.Errors())
	}
}
