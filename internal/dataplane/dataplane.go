// Package dataplane makes a host's kernel hold what is asked for: IPVS services,
// static VIPs, packet rules, sysctls and the connection-sync daemon. It records a
// thing as its own before it creates it, and deletes nothing else.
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
	"github.com/vipsmith/vipsmith/topology"
)

// Options are the settings of a Dataplane.
type Options struct {
	// DryRun reports the changes that are due, and makes none.
	DryRun bool
	// ReportSysctls warns of a setting that is needed, and leaves it as it is.
	ReportSysctls  bool
	ConnectionSync bool
}

// Dataplane is the kernel of the current network namespace. It is not safe for
// concurrent use.
type Dataplane struct {
	options Options
	network *kernel.Network
	// ipvs is nil until the kernel has IPVS. Floating addresses need none.
	ipvs *kernel.IPVS

	dir      *state.Dir
	owned    state.Owned
	services map[render.Frontend]bool
	// unsaved means that the record on disk is out of date.
	unsaved bool

	// table is what the kernel holds, as last read or written.
	table        render.Table
	tableIsKnown bool
	// refused holds the operations that failed last time.
	refused map[reconcile.Operation]bool

	rules packetRules
	// upgraded says that the record and the plan may be those of an earlier release.
	upgraded bool
	// guarded are the families that the host forwards only for us. This process has turned some on.
	guarded  []topology.Family
	turnedOn map[topology.Family]bool
	// withheldForwarding says that forwarding stays off for want of its guard.
	withheldForwarding bool
	// paths are as last applied, and nil before that.
	paths        map[render.Frontend]flowPath
	recheckFlows bool
}

// Open checks that the process may manage the network.
func Open(options Options) (*Dataplane, error) {
	network, err := kernel.OpenNetwork("")
	if err != nil {
		return nil, err
	}
	d := &Dataplane{options: options, network: network, turnedOn: map[topology.Family]bool{}}
	if !kernel.MayManageNetwork() {
		d.Close()
		return nil, kernel.ErrNoPrivilege
	}
	if err := d.openIPVS(); err != nil && !errors.Is(err, kernel.ErrNoIPVS) {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Dataplane) openIPVS() (err error) {
	if d.ipvs == nil {
		d.ipvs, err = kernel.Open("")
	}
	return err
}

// Close leaves the kernel as it is.
func (d *Dataplane) Close() {
	d.rules.watch.Close()
	_ = d.network.Close()
	if d.ipvs != nil {
		_ = d.ipvs.Close()
	}
}

// Keep gives the dataplane its record, and the place to save it.
func (d *Dataplane) Keep(dir *state.Dir, saved *state.Saved) {
	owned := *saved.Owned
	d.dir, d.upgraded = dir, saved.IsUpgraded()
	owned.Complete = !d.upgraded
	d.setOwned(owned)
}

// EndUpgrade says that the plan comes from this release, and so tells which VIPs
// are open. It reports whether that is news, which the next thorough Apply acts on.
func (d *Dataplane) EndUpgrade() (news bool) {
	news, d.upgraded = d.upgraded, false
	if news {
		d.amend(func(owned *state.Owned) { owned.Complete = true })
	}
	return news
}

func (d *Dataplane) setOwned(owned state.Owned) {
	d.owned, d.services = owned, make(map[render.Frontend]bool, len(owned.Services))
	for _, frontend := range owned.Services {
		d.services[frontend] = true
	}
}

// Owns reports whether an IPVS service is in the record.
func (d *Dataplane) Owns(frontend render.Frontend) bool { return d.services[frontend] }

// Ownership returns Owns as it stands now, for use by any goroutine.
func (d *Dataplane) Ownership() func(render.Frontend) bool {
	services := d.services
	return func(frontend render.Frontend) bool { return services[frontend] }
}

// claim adds to the record. Unless it succeeds, the thing must not be created.
func (d *Dataplane) claim(add func(*state.Owned)) error {
	if d.options.DryRun {
		return nil
	}
	owned := d.owned
	add(&owned)
	if err := d.dir.Save(&owned); err != nil {
		return err
	}
	d.setOwned(owned)
	d.unsaved = false
	return nil
}

// amend changes the record at once, even if the disk is full. Apply saves it.
func (d *Dataplane) amend(change func(*state.Owned)) {
	if !d.options.DryRun {
		owned := d.owned
		change(&owned)
		d.setOwned(owned)
		d.unsaved = true
	}
}

func (d *Dataplane) unclaimed(plan *render.HostPlan) (missing []render.Frontend) {
	for i := range plan.Services {
		if frontend := plan.Services[i].Frontend; !d.services[frontend] {
			missing = append(missing, frontend)
		}
	}
	return missing
}

func (d *Dataplane) claimServices(plan *render.HostPlan) error {
	missing := d.unclaimed(plan)
	if len(missing) == 0 {
		return nil
	}
	return d.claim(func(owned *state.Owned) { owned.Services = slices.Concat(owned.Services, missing) })
}

// Adopt records all that a plan names as ours, and creates none of it.
func (d *Dataplane) Adopt(ctx context.Context, plan *render.HostPlan) {
	addresses, _ := d.placed(ctx, plan, plan.Addresses)
	leases, _ := d.placed(ctx, plan, vipsOfRouters(plan))
	daemons, _ := d.wantedSync(plan)
	d.amend(func(owned *state.Owned) {
		owned.Services = slices.Concat(owned.Services, d.unclaimed(plan))
		owned.Addresses, owned.Leases = union(owned.Addresses, addresses), union(owned.Leases, leases)
		owned.SyncDaemons = union(owned.SyncDaemons, daemons)
		owned.Firewall = owned.Firewall || len(plan.Services) > 0
	})
}

// Resave makes the next Apply write the record again.
func (d *Dataplane) Resave() { d.unsaved = !d.options.DryRun }

// HasIPVS reports whether the kernel had IPVS at the last reading.
func (d *Dataplane) HasIPVS() bool { return d.ipvs != nil }

// VIPs lists the addresses in the record.
func (d *Dataplane) VIPs() []render.Address { return slices.Concat(d.owned.Addresses, d.owned.Leases) }

// Report is the outcome of one Apply.
type Report struct {
	// Changes were made or, in a dry run, are due.
	Changes []fmt.Stringer
	// Safeguards are like Changes, for the rules that carry no service's traffic. They
	// are kept apart, so that a table which is adopted as it is counts as unchanged.
	Safeguards []string
	// Settings are the sysctls that were changed.
	Settings []string
	// Failures keep the host from converging. Warnings do not.
	Failures []error
	Warnings []string
	// Stale means that the table was not as last read, and has been read anew.
	Stale bool
	// NoSNAT and NoForwarding mean that the services which need them lack them.
	NoSNAT, NoForwarding bool
}

// Carries reports whether the host has what a service's traffic needs beside IPVS.
func (r *Report) Carries(service *render.Service) bool {
	translates := slices.ContainsFunc(service.Backends, func(b render.Backend) bool { return b.Method == topology.MethodNAT })
	return !translates || (!r.NoForwarding && (!service.SNAT || !r.NoSNAT))
}

type change string

func (c change) String() string { return string(c) }

func (r *Report) fail(err error) {
	if err != nil {
		r.Failures = append(r.Failures, err)
	}
}

// record notes each operation as a change or as a failure.
func record[O any, P interface {
	*O
	fmt.Stringer
}](r *Report, operations []O, err error) {
	failures := kernel.Failures(err)
	if err != nil && len(failures) == 0 {
		r.fail(err)
		return
	}
	r.Changes = slices.Grow(r.Changes, len(operations))
	for i := range operations {
		if len(failures) > 0 && failures[0].Index == i {
			r.fail(failures[0])
			failures = failures[1:]
		} else {
			r.Changes = append(r.Changes, P(&operations[i]))
		}
	}
}

// Apply makes the kernel hold a table, which is some state of the plan. Only a
// thorough call also looks after what depends on the plan alone. One failure
// does not stop the rest.
func (d *Dataplane) Apply(ctx context.Context, plan *render.HostPlan, table render.Table, thorough bool) *Report {
	report := &Report{}
	var daemons []kernel.SyncDaemon
	var syncErr error
	if thorough {
		// A sync daemon and a destination of the other family exclude each other.
		daemons, syncErr = d.wantedSync(plan)
		d.stopUnwantedSync(ctx, daemons, report)
	}
	failures := len(report.Failures)
	if thorough {
		report.fail(d.claimForwarding(ctx, plan))
		report.fail(d.planRules(ctx, plan, table))
	}
	// The rules come first: a connection that started without source NAT would
	// never get its replies, and a VIP must be closed before the host holds it.
	rules := d.rulesFor(plan, table)
	early := rules
	if thorough {
		early.Closed = append(slices.Clip(rules.Closed), d.stillHeld(plan)...)
	}
	d.applyRules(ctx, early, thorough, report)
	report.NoSNAT = d.rules.failed
	if thorough {
		d.applySysctls(ctx, plan, len(report.Failures) == failures, report)
	}
	report.NoForwarding = d.withheldForwarding
	d.applyTable(ctx, plan, table, report)
	if thorough {
		d.applyAddresses(ctx, plan, report)
		d.applyLeases(ctx, plan, report)
		d.applyRules(ctx, rules, false, report)
		d.startSync(ctx, daemons, syncErr, report)
	}
	d.forgetStaleFlows(plan, report)
	if d.unsaved {
		report.fail(d.claim(func(*state.Owned) {}))
	}
	return report
}
