package dataplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

// Table returns what the kernel holds, foreign services too, as last read or
// written. The result never changes.
func (d *Dataplane) Table() render.Table { return d.table }

// Read reads the table anew. It returns the operations that would undo what
// others have done to our services since the last read or write.
func (d *Dataplane) Read(ctx context.Context) (drift []reconcile.Operation, err error) {
	if err := d.openIPVS(); errors.Is(err, kernel.ErrNoIPVS) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	observed, err := d.ipvs.Table(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the IPVS table: %w", err)
	}
	if d.tableIsKnown {
		ours := slices.DeleteFunc(slices.Clone(d.table), func(s render.VirtualService) bool { return !d.Owns(s.Frontend) })
		drift = reconcile.Diff(ours, observed, d.Owns)
	}
	d.table, d.tableIsKnown = observed, true
	return drift, nil
}

func (d *Dataplane) applyTable(ctx context.Context, plan *render.HostPlan, desired render.Table, report *Report) {
	if d.ipvs == nil && len(plan.Services) > 0 {
		report.fail(kernel.ErrNoIPVS)
		return
	}
	if err := d.claimServices(plan); err != nil {
		report.fail(err)
		desired = d.withoutNewServices(desired)
	}
	if d.options.DryRun {
		record(report, reconcile.Diff(desired, d.table, d.Owns), nil)
		return
	}
	if primed := d.primedForMaglev(plan, desired); primed != nil {
		d.writeTable(ctx, primed, report)
	}
	d.writeTable(ctx, desired, report)
	d.disownDeletedServices(plan)
}

func (d *Dataplane) writeTable(ctx context.Context, desired render.Table, report *Report) {
	if operations := reconcile.Diff(desired, d.table, d.Owns); len(operations) > 0 {
		err := d.ipvs.Apply(ctx, operations)
		record(report, operations, err)
		d.learn(ctx, desired, operations, kernel.Failures(err), report)
	}
}

// primedForMaglev returns a table to pass through, or nil. The scheduler "mh" fills
// its slots by each destination's last weight above 0. So a gateway that starts while
// a backend is down hashes as its peers do only if it creates it with its weight.
func (d *Dataplane) primedForMaglev(plan *render.HostPlan, desired render.Table) (primed render.Table) {
	var present map[render.Frontend]bool
	for i, service := range desired {
		if service.Scheduler != "mh" || !slices.ContainsFunc(service.Destinations, func(d render.Destination) bool { return d.Weight == 0 }) {
			continue
		}
		if present == nil {
			present = frontendsOf(d.table)
		}
		at, planned := slices.BinarySearchFunc(plan.Services, service.Frontend, func(s render.Service, f render.Frontend) int { return s.Frontend.Compare(f) })
		if present[service.Frontend] || !planned {
			continue
		}
		if primed == nil {
			primed = slices.Clone(desired)
		}
		primed[i].Destinations = plan.Services[at].Destinations(func(b *render.Backend) uint32 { return b.Weight }, true)
	}
	return primed
}

// learn works out what the table holds after some operations. A new failure may
// mean that it was not as we thought, which only a reading can tell. One that
// recurs must not make every change of health wait for that.
func (d *Dataplane) learn(ctx context.Context, desired render.Table, operations []reconcile.Operation, failures []*kernel.Failure, report *Report) {
	refused, troubled := map[reconcile.Operation]bool{}, map[render.Frontend]bool{}
	for _, failure := range failures {
		operation := operations[failure.Index]
		report.Stale = report.Stale || !d.refused[operation]
		refused[operation], troubled[operation.Frontend] = true, true
	}
	d.refused = refused
	if report.Stale = report.Stale || slices.ContainsFunc(operations, func(o reconcile.Operation) bool { return troubled[o.Frontend] && !refused[o] }); report.Stale {
		_, err := d.Read(ctx)
		report.fail(err)
		return
	}
	// A troubled service is as it was, since nothing was done to it.
	table := slices.Concat(desired, reconcile.Foreign(desired, d.table, d.Owns))
	table = slices.DeleteFunc(table, func(s render.VirtualService) bool { return troubled[s.Frontend] })
	for _, service := range d.table {
		if troubled[service.Frontend] {
			table = append(table, service)
		}
	}
	d.table = table
}

func (d *Dataplane) withoutNewServices(desired render.Table) render.Table {
	present := frontendsOf(d.table)
	return slices.DeleteFunc(slices.Clone(desired), func(s render.VirtualService) bool { return !present[s.Frontend] && !d.Owns(s.Frontend) })
}

func frontendsOf(table render.Table) map[render.Frontend]bool {
	frontends := make(map[render.Frontend]bool, len(table))
	for _, service := range table {
		frontends[service.Frontend] = true
	}
	return frontends
}

// Whoever creates a deleted service again must be able to keep it.
func (d *Dataplane) disownDeletedServices(plan *render.HostPlan) {
	needed := frontendsOf(d.table)
	for i := range plan.Services {
		needed[plan.Services[i].Frontend] = true
	}
	gone := func(frontend render.Frontend) bool { return !needed[frontend] }
	if slices.ContainsFunc(d.owned.Services, gone) {
		d.amend(func(owned *state.Owned) { owned.Services = slices.DeleteFunc(slices.Clone(owned.Services), gone) })
	}
}

// Traffic reads the counters of those of the services that exist.
func (d *Dataplane) Traffic(ctx context.Context, frontends []render.Frontend) ([]kernel.ServiceStats, error) {
	var traffic []kernel.ServiceStats
	for _, frontend := range frontends {
		if d.ipvs == nil {
			break
		}
		stats, exists, err := d.ipvs.StatsOf(ctx, frontend)
		if err != nil {
			return nil, fmt.Errorf("cannot read the connections of %s: %w", frontend, err)
		}
		if exists {
			traffic = append(traffic, stats)
		}
	}
	return traffic, nil
}
