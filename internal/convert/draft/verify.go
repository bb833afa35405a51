package draft

import (
	"slices"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Resolve returns the topology of a document that is the only layer, and its errors.
func Resolve(document *Node) (*topology.Topology, topology.Diagnostics) {
	layer, invalid := topology.NewLayer("import", document)
	merged, _ := topology.Merged{}.With(layer)
	fleet, found := topology.Resolve(merged)
	return fleet, slices.Concat(invalid, found).Errors()
}

// Verify reports what would keep a document from passing "vipsmith check" once
// it is locked. What agents would serve all the same is a warning, and the
// other warnings are left to that command.
func Verify(document *Node, report *Report) {
	fleet, found := Resolve(document)
	if len(found) == 0 {
		found = slices.DeleteFunc(checkHosts(fleet), func(d *topology.Diagnostic) bool { return d.Warning && !d.FailsCheck })
	}
	report.Diagnostics = append(report.Diagnostics, found...)
}

func checkHosts(fleet *topology.Topology) topology.Diagnostics {
	outcome, found := alloc.Update(fleet, &alloc.Lock{}, alloc.Options{})
	if found.HasErrors() {
		return found
	}
	found = render.CheckPools(fleet, outcome.Assignment)
	hosts := []string{""}
	for _, gateway := range fleet.Gateways {
		hosts = append(hosts, gateway.Name)
	}
	for _, host := range hosts {
		_, problems := render.Host(fleet, outcome.Assignment, host)
		found = append(found, problems...)
	}
	return found
}
