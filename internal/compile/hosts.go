package compile

import (
	"path"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// view is the topology as a host sees it, after its own layers.
type view struct {
	merged   topology.Merged
	topology *topology.Topology
}

// viewOf lets the hosts that have no layer of their own share one view.
func (r *run) viewOf(host string) *view {
	if r.sources.hosts[host] != nil {
		return r.newView(host)
	}
	if r.common == nil {
		r.common = r.newView("")
	}
	return r.common
}

func (r *run) newView(host string) *view {
	layers := r.further
	if files := r.sources.hosts[host]; files != nil {
		own := r.compiler.layer(files, &r.found)
		layers = append([]furtherLayer{func(topology.Merged) *topology.Layer { return own }}, layers...)
	}
	v := &view{merged: r.merged, topology: r.fleet}
	if len(layers) == 0 {
		return v
	}
	for _, layer := range layers {
		v.merged = r.with(v.merged, layer(v.merged))
	}
	changes := v.merged.CheckLocal(r.merged)
	if r.report(changes); !changes.HasErrors() {
		v.topology = r.resolve(v.merged, host)
	}
	return v
}

func (r *run) plan(host string, v *view) *render.HostPlan {
	if gateway := v.topology.Gateway(host); v.topology != r.fleet && r.valuesAreWhole && gateway != nil {
		r.report(r.values.CheckHost(host, v.topology.ServicesOn(gateway)))
	}
	plan, found := render.Host(v.topology, r.values, host)
	r.report(found)
	return plan
}

func (r *run) checkHostLayerName(host string) {
	files := r.sources.hosts[host]
	if files == nil || !r.fleetIsValid || r.fleet.Gateway(host) != nil {
		return
	}
	d := r.found.Errorf(topology.StartOf(path.Join(hostsDir, host)), "there is no gateway %q for this host layer", host)
	if meant := nearestGateway(r.fleet, host); meant != "" {
		d.Fix("did you mean %s?", path.Join(hostsDir, meant))
	} else {
		d.Fix("define the gateway under %s/, or delete the directory", layersDir)
	}
}
