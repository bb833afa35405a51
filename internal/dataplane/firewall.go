package dataplane

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/vipsmith/vipsmith/internal/firewall"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// packetRules is what the dataplane remembers of its nftables table.
type packetRules struct {
	// planned is the part that no change of health alters, and applied the whole as last written.
	planned, applied firewall.Rules
	// links is nil until a plan has needed them.
	links *Links
	// failed says that the last write did, and drifted that the table has differed since.
	failed, drifted bool
	watch           firewall.Watch
}

func masqueradedFrontends(plan *render.HostPlan) map[render.Frontend]bool {
	masqueraded := map[render.Frontend]bool{}
	for i := range plan.Services {
		if plan.Services[i].SNAT {
			masqueraded[plan.Services[i].Frontend] = true
		}
	}
	return masqueraded
}

// planRules works out the rules that depend on the plan and on the host's links.
func (d *Dataplane) planRules(ctx context.Context, plan *render.HostPlan, table render.Table) error {
	if len(plan.Services)+len(d.guarded) == 0 {
		d.rules.planned = firewall.Rules{}
		return nil
	}
	links, err := ReadLinks(ctx, d.network)
	if err != nil {
		return err
	}
	var rules firewall.Rules
	if !d.upgraded || d.options.DryRun {
		rules.Closed = links.Closed(plan)
	}
	masqueraded, oneSided := masqueradedFrontends(plan), map[render.Frontend]bool{}
	eachDestination(plan, table, func(frontend render.Frontend, ip netip.Addr, method topology.Method) {
		// A failover shows conntrack only a part of a NAT connection too. A masqueraded
		// packet that it calls invalid would reach its backend with the wrong source.
		if method != topology.MethodNAT || !masqueraded[frontend] {
			oneSided[frontend] = true
		}
		rules.NoRedirects = rules.NoRedirects || (method == topology.MethodNAT && ip.Is6())
	})
	rules.OneSided = slices.SortedFunc(maps.Keys(oneSided), render.Frontend.Compare)
	if len(d.guarded) > 0 {
		if err := links.ReadRoutes(ctx, d.network); err != nil {
			return err
		}
		public := links.Public(plan)
		rules.Guard = firewall.Guard{Families: d.guarded, Links: public, VIPs: plan.VIPs(), Backends: links.backendsOn(public, plan, table)}
	}
	d.rules.planned, d.rules.links = rules, links
	return nil
}

// rulesFor adds what depends on the table of the moment.
func (d *Dataplane) rulesFor(plan *render.HostPlan, table render.Table) firewall.Rules {
	rules, masqueraded := d.rules.planned, masqueradedFrontends(plan)
	for _, service := range table {
		if masqueraded[service.Frontend] {
			rules.Masqueraded = append(rules.Masqueraded, firewall.Pairs(service)...)
		}
		if len(rules.Closed) > 0 {
			rules.Local = append(rules.Local, d.localFrontends(&service)...)
		}
	}
	return rules
}

// localFrontends lists what a service's packets look like when IPVS hands them to this host.
func (d *Dataplane) localFrontends(service *render.VirtualService) (local []render.Frontend) {
	for _, destination := range service.Destinations {
		_, isVIP := slices.BinarySearchFunc(d.rules.planned.Closed, destination.Address.Addr(), netip.Addr.Compare)
		frontend, translated := service.Frontend, destination.Method == topology.MethodNAT
		if translated && frontend.Mark == 0 {
			frontend.Address = destination.Address
		}
		if isVIP || (!translated && d.rules.links.isLocal(destination.Address.Addr())) {
			local = append(local, frontend)
		}
	}
	return local
}

// stillHeld lists the closed VIPs that the plan has dropped, and the host has yet to.
func (d *Dataplane) stillHeld(plan *render.HostPlan) []netip.Addr {
	held, planned := ipsOf(d.VIPs()), ipsOf(slices.Concat(plan.Addresses, vipsOfRouters(plan)))
	return slices.DeleteFunc(slices.Clone(d.rules.applied.Closed), func(vip netip.Addr) bool { return !held[vip] || planned[vip] })
}

// applyRules leaves the table unread if it must still hold these rules. A thorough
// call also tries again after a failure, and looks whether anyone has written since.
func (d *Dataplane) applyRules(ctx context.Context, rules firewall.Rules, thorough bool, report *Report) {
	if reflect.DeepEqual(rules, d.rules.applied) && (!thorough || d.rulesHold()) {
		return
	}
	done, err := d.writeRules(ctx, rules)
	report.fail(err)
	repaired := !rules.IsEmpty() && !d.options.DryRun && reflect.DeepEqual(rules, d.rules.applied)
	masquerades := len(rules.Masqueraded)+len(d.rules.applied.Masqueraded) > 0
	d.rules.applied, d.rules.failed, d.rules.drifted = rules, err != nil, false
	if done == (firewall.Change{}) {
		return
	}
	if masquerades || repaired {
		report.Changes = append(report.Changes, done)
	} else {
		report.Safeguards = append(report.Safeguards, done.String())
	}
	if masquerades && (done.Action != firewall.Update || repaired) {
		d.RecheckFlows()
	}
}

func (d *Dataplane) rulesHold() bool {
	return !d.options.DryRun && !d.rules.failed && !d.rules.drifted && !d.rules.applied.IsEmpty() && !d.rules.watch.Changed()
}

func (d *Dataplane) writeRules(ctx context.Context, rules firewall.Rules) (firewall.Change, error) {
	switch {
	case rules.IsEmpty() && !d.owned.Firewall:
		return firewall.Change{}, nil
	case d.options.DryRun:
		return firewall.Table{}.Diff(ctx, rules)
	case !d.owned.Firewall:
		if err := d.claim(func(owned *state.Owned) { owned.Firewall = true }); err != nil {
			return firewall.Change{}, err
		}
	}
	done, err := firewall.Table{}.Apply(ctx, rules)
	if err == nil && rules.IsEmpty() {
		d.amend(func(owned *state.Owned) { owned.Firewall = false })
	}
	return done, err
}

// RulesDrifted reports whether something else has changed the nftables table. It
// costs next to nothing unless some table has been written to since the last call.
func (d *Dataplane) RulesDrifted(ctx context.Context) bool {
	if d.options.DryRun || d.rules.failed || d.rules.applied.IsEmpty() || !d.rules.watch.Changed() {
		return false
	}
	due, err := firewall.Table{}.Diff(ctx, d.rules.applied)
	d.rules.drifted = err != nil || due != firewall.Change{}
	return d.rules.drifted
}
