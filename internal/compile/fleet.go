package compile

import (
	"context"
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// FleetOptions choose what Fleet does beyond validating every host.
type FleetOptions struct {
	// Policy applies the repository's policy.
	Policy bool
	// Strict makes the author's mistakes errors, which are otherwise warnings.
	Strict bool
	// Update, if set, allocates what the lock lacks, and does not just verify it.
	Update *alloc.Options
	// Transition, if set, judges the values, so that its findings join the others.
	Transition func(*alloc.Assignment) topology.Diagnostics
}

// Fleet is a valid repository, with every host checked.
type Fleet struct {
	Topology *topology.Topology
	Values   *alloc.Assignment
	// Update is the new lock, if one was asked for.
	Update   *alloc.Outcome
	Warnings topology.Diagnostics
	// PoolServices are listed by pool.
	PoolServices map[string][]render.PoolService

	// own holds the plans of the hosts that differ from the fleet's layers.
	own map[string]*render.HostPlan
}

// Fleet compiles every host.
func (c *Compiler) Fleet(ctx context.Context, sources *Sources, options FleetOptions) (*Fleet, error) {
	r, err := c.start(ctx, sources, options.Update)
	if err != nil {
		return nil, err
	}
	fleet := &Fleet{Topology: r.fleet, Values: r.values, Update: r.outcome, own: map[string]*render.HostPlan{}}
	if options.Transition != nil && r.valuesAreWhole {
		r.report(options.Transition(r.values))
	}
	if r.valuesAreWhole {
		var found topology.Diagnostics
		fleet.PoolServices, found = render.PoolServices(r.fleet, r.values)
		r.report(found)
		r.report(r.values.CheckOccupants(r.fleet))
	}
	if options.Policy {
		r.report(sources.policy.found)
	}
	judged := map[*topology.Topology]bool{}
	judge := func(v *view) {
		if options.Policy && err == nil && !judged[v.topology] && v.merged.Sound() {
			judged[v.topology] = true
			var found topology.Diagnostics
			found, err = c.checkPolicy(ctx, sources.policy, v.merged)
			r.report(found)
		}
	}
	judge(&view{r.merged, r.fleet})
	hosts := r.hosts()
	for i, host := range hosts {
		r.checkHostLayerName(host)
		v := r.viewOf(host)
		if plan := r.plan(host, v); v.topology != r.fleet {
			fleet.own[host] = plan
		}
		if v.topology != r.fleet && r.valuesAreWhole && !r.found.HasErrors() {
			r.report(r.values.CheckOccupants(v.topology))
		}
		judge(v)
		c.Progress("checking hosts", i+1, len(hosts))
	}
	if options.Strict {
		r.found = r.found.Strict()
	}
	if err == nil {
		err = r.failure()
	}
	if err != nil {
		return nil, err
	}
	fleet.Warnings = r.found.Sorted()
	return fleet, nil
}

// hosts names every gateway and host layer. With no gateways, "" stands for any host.
func (r *run) hosts() []string {
	names := slices.Collect(maps.Keys(r.sources.hosts))
	for _, gateway := range r.fleet.Gateways {
		names = append(names, gateway.Name)
	}
	if len(r.fleet.Gateways) == 0 {
		names = append(names, "")
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HostPlan returns a gateway's plan. Most are rendered anew, since all of a
// large fleet's would not fit in memory.
func (f *Fleet) HostPlan(gateway string) *render.HostPlan {
	if plan := f.own[gateway]; plan != nil {
		return plan
	}
	plan, _ := render.Host(f.Topology, f.Values, gateway)
	return plan
}

// VRIDPlan returns a pool's VRID plan.
func (f *Fleet) VRIDPlan(pool *topology.Pool) *render.VRIDPlan {
	return render.PoolPlan(pool, f.Values, f.own)
}
