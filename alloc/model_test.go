package alloc_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// spec is a service of a generated fleet. An empty field is left out.
type spec struct {
	Pool, VIP, VIPFrom, VRID, Group string
	DualStack                       bool
}

// model is a generated fleet's services. It builds a topology without CUE,
// which would take most of a property test's time.
type model map[string]spec

func object(name string, fields ...*topology.Node) *topology.Node {
	fields = slices.DeleteFunc(fields, func(n *topology.Node) bool { return n.Kind != topology.Struct && n.Text == "" && n.Children == nil })
	slices.SortFunc(fields, func(a, b *topology.Node) int { return strings.Compare(a.Name, b.Name) })
	return &topology.Node{Name: name, Kind: topology.Struct, Children: fields}
}

func text(name, value string) *topology.Node {
	return &topology.Node{Name: name, Kind: topology.String, Text: value}
}

func list(name string, values ...string) *topology.Node {
	node := &topology.Node{Name: name, Kind: topology.List}
	for _, value := range values {
		node.Children = append(node.Children, text("", value))
	}
	return node
}

// topology takes each pool's addresses. It returns nil for an invalid model.
func (m model) topology(pools map[string]string) *topology.Topology {
	var poolNodes, serviceNodes []*topology.Node
	for name, addresses := range pools {
		poolNodes = append(poolNodes, object(name, text("cluster", "site"), text("addresses", addresses)))
	}
	for name, s := range m {
		var families []string
		if s.DualStack {
			families = []string{"ipv4", "ipv6"}
		}
		serviceNodes = append(serviceNodes, object(name, list("pools", s.Pool), list("families", families...),
			text("vip", s.VIP), text("vipFrom", s.VIPFrom), text("group", s.Group), &topology.Node{Name: "vrid", Kind: topology.Int, Text: s.VRID}))
	}
	layer, invalid := topology.NewLayer("model", object("",
		object("clusters", object("site")), object("pools", poolNodes...), object("services", serviceNodes...)))
	merged, conflicts := topology.Merged{}.With(layer)
	fleet, unresolved := topology.Resolve(merged)
	if slices.Concat(invalid, conflicts, unresolved).HasErrors() {
		return nil
	}
	return fleet
}

func (m model) names() []string { return slices.Sorted(maps.Keys(m)) }
