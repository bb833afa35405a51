package clusterf

import (
	"cmp"
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// ipv6Suffix names the second half of a backend that has both families. No file's name has a slash.
const ipv6Suffix = "/ipv6"

// Over returns the tree as the document of a layer that lies over earlier ones.
// As in clusterf, each of its objects replaces an earlier one whole.
func (t *Tree) Over(earlier *draft.Node, layer string) *draft.Node {
	var services []*draft.Node
	for name, s := range t.services {
		services = append(services, s.over(name, earlier.Field("services", name)))
	}
	return inLayer(layer, draft.Object("", topology.StartOf(t.name), draft.Section("services", services...), routeNodes(t.routes, true)))
}

func inLayer(layer string, n *draft.Node) *draft.Node {
	stamped := *n
	stamped.Layer, stamped.Children = layer, make([]*draft.Node, len(n.Children))
	for i, child := range n.Children {
		stamped.Children[i] = inLayer(layer, child)
	}
	return &stamped
}

func replacing(replace bool) *draft.Node { return draft.Flag("replace", replace, false) }

func renamed(name string, n *draft.Node) *draft.Node {
	if n == nil {
		return nil
	}
	copied := *n
	copied.Name = name
	return &copied
}

func (s *service) over(name string, earlier *draft.Node) *draft.Node {
	at, ports := s.at, earlier.Field("ports")
	var fields, backends []*draft.Node
	if s.frontend != nil {
		at, ports = s.frontend.at, s.frontend.portsNode()
		fields = []*draft.Node{replacing(true), s.frontend.vipNode(), ports}
	}
	for name, backend := range s.backends {
		var own []*draft.Node
		for _, port := range backend.ports {
			own = append(own, renamed(portNameIn(ports, port.Name), port))
		}
		halves := backend.nodes(name, replacing(true), draft.Object("ports", backend.at, own...), backend.weight)
		if len(halves) == 0 {
			halves = append(halves, draft.Object(name, backend.at, replacing(true)))
		}
		if len(halves) == 1 && earlier.Field("backends", name+ipv6Suffix) != nil {
			halves = append(halves, draft.Object(name+ipv6Suffix, backend.at, draft.Flag("remove", true, false)))
		}
		backends = append(backends, halves...)
	}
	if len(fields)+len(backends) == 0 {
		return nil
	}
	return draft.Object(name, at, append(fields, draft.Section("backends", backends...))...)
}

// portNameIn lets a backend serve a frontend from CUE, whose only port of a protocol may have any name.
func portNameIn(ports *draft.Node, protocol string) string {
	if ports == nil {
		return protocol
	}
	var names []string
	for _, port := range ports.Children {
		if own := port.Field("protocol"); (own == nil && protocol == "tcp") || (own != nil && own.Text == protocol) {
			names = append(names, port.Name)
		}
	}
	if len(names) == 1 {
		return names[0]
	}
	return protocol
}

func (e *endpoint) vipNode() *draft.Node {
	vip := renamed("vip", cmp.Or(e.ipv4, e.ipv6))
	if e.ipv4 != nil && e.ipv6 != nil {
		vip.Text += ", " + e.ipv6.Text
	}
	return vip
}

func (e *endpoint) portsNode() *draft.Node {
	var ports []*draft.Node
	for _, port := range e.ports {
		ports = append(ports, draft.Object(port.Name, port.Position, renamed("port", port), draft.Text("protocol", port.Name, "tcp")))
	}
	return draft.Section("ports", ports...)
}

// nodes returns a backend for each of the endpoint's addresses.
func (e *endpoint) nodes(name string, fields ...*draft.Node) []*draft.Node {
	var nodes []*draft.Node
	for _, address := range []*draft.Node{e.ipv4, e.ipv6} {
		if address != nil {
			nodes = append(nodes, draft.Object(name, e.at, append(slices.Clip(fields), address)...))
			name += ipv6Suffix
		}
	}
	return nodes
}

func routeNodes(routes map[string]*route, replace bool) *draft.Node {
	var nodes []*draft.Node
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		r := routes[name]
		nodes = append(nodes, draft.Object(name, r.at, replacing(replace), r.prefix, renamed("method", r.method), renamed("via", r.via)))
	}
	return draft.Section("routes", nodes...)
}
