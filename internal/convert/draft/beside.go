package draft

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// CheckBeside reports where a repository's layers would change what a document
// means, or the document what they do. Layers merge by name.
func CheckBeside(existing, document *Node, report *Report) {
	kinds := []string{"gateways", "pools", "routes", "services"}
	// A cluster's gateways run each other's services, but one with none only takes pools.
	if document.Field("gateways") != nil {
		kinds = append(kinds, "clusters")
	}
	for _, kind := range kinds {
		for _, imported := range entriesOf(document, kind) {
			if other := existing.Field(kind, imported.Name); other != nil {
				report.Errorf(imported.Position, "the repository already has %s %s, and the two would merge", strings.TrimSuffix(kind, "s"), Quote(imported.Name)).
					Note(other.Position, "it is defined here").
					Fix("rename or remove that one; for another keepalived site, give a --cluster of its own")
			}
		}
	}
	fleet, _ := Resolve(document)
	for _, service := range fleet.Services {
		for _, backend := range service.Backends {
			route := routeTo(backend.Address, entriesOf(existing, "routes"))
			if route != nil && (route.Field("via") != nil || !allows(route, backend.Method, service.Method)) {
				report.Losef(backend.Source.Position, "the repository's route %s decides how %s is reached", Quote(route.Name), backend.Address).
					Note(route.Position, "it is defined here").Fix("add a route for that address, with method %q", cmp.Or(backend.Method, service.Method))
			}
		}
	}
}

func entriesOf(document *Node, collection string) []*Node {
	if entries := document.Field(collection); entries != nil {
		return entries.Children
	}
	return nil
}

// routeTo returns the route of the longest prefix that holds an address, or nil.
func routeTo(address netip.Addr, routes []*Node) (best *Node) {
	bestBits := -2
	for _, route := range routes {
		var prefix netip.Prefix
		if field := route.Field("prefix"); field != nil {
			prefix, _ = netip.ParsePrefix(field.Text)
		}
		if (!prefix.IsValid() || prefix.Contains(address)) && prefix.Bits() > bestBits {
			best, bestBits = route, prefix.Bits()
		}
	}
	return best
}

// allows reports whether a route leaves a backend the method that it has without one.
func allows(route *Node, own, ofService topology.Method) bool {
	field := route.Field("method")
	if field == nil {
		return true
	}
	method := topology.Method(field.Text)
	return method != topology.MethodDrop && (own != "" || method == ofService)
}
