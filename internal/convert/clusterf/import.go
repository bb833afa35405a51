package clusterf

import (
	"cmp"
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// Import merges trees as clusterf does, later files over earlier ones, and leaves
// out what gets no traffic: a repository's layer may not hold that.
func Import(trees []*Tree, report *draft.Report) *draft.Node {
	services, routes := map[string]*service{}, map[string]*route{}
	for _, t := range trees {
		report.Diagnostics = append(report.Diagnostics, t.Found...)
		maps.Copy(routes, t.routes)
		for name, later := range t.services {
			merged := cmp.Or(services[name], &service{at: later.at, backends: map[string]*endpoint{}})
			merged.frontend, services[name] = cmp.Or(later.frontend, merged.frontend), merged
			maps.Copy(merged.backends, later.backends)
		}
	}
	var nodes []*draft.Node
	for name, s := range services {
		nodes = append(nodes, s.imported(name, report))
	}
	return draft.Object("", topology.StartOf(trees[0].name), draft.Section("services", nodes...), routeNodes(routes, false))
}

func (s *service) imported(name string, report *draft.Report) *draft.Node {
	if s.frontend == nil || s.frontend.vipNode() == nil || len(s.frontend.ports) == 0 {
		// Errors in the tree would explain the gap.
		if !report.HasErrors() && (s.frontend != nil || len(s.backends) > 0) {
			report.Losef(s.at, "service %q has no frontend with an address and a port, so it is left out with its backends", name).
				Fix("import it together with the tree that has the frontend")
		}
		return nil
	}
	var backends []*draft.Node
	for name, backend := range s.backends {
		nodes := s.frontend.importBackend(name, *backend)
		if len(nodes) == 0 && !report.HasErrors() {
			report.Ignoref(backend.at, "the backend lacks the frontend's families or protocols, so it gets no traffic")
		}
		backends = append(backends, nodes...)
	}
	return draft.Object(name, s.frontend.at, s.frontend.vipNode(), s.frontend.portsNode(), draft.Section("backends", backends...))
}

func (e *endpoint) importBackend(name string, backend endpoint) []*draft.Node {
	if e.ipv4 == nil {
		backend.ipv4 = nil
	}
	if e.ipv6 == nil {
		backend.ipv6 = nil
	}
	served := slices.DeleteFunc(slices.Clone(backend.ports), func(port *draft.Node) bool {
		return !slices.ContainsFunc(e.ports, func(own *draft.Node) bool { return own.Name == port.Name })
	})
	if len(served) == 0 {
		return nil
	}
	if slices.EqualFunc(served, e.ports, func(a, b *draft.Node) bool { return a.Text == b.Text }) {
		served = nil
	}
	backend.weight = cmp.Or(backend.weight, draft.Number("weight", draft.DefaultWeight))
	return backend.nodes(name, draft.Section("ports", served...), backend.weight)
}
