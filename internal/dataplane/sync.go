package dataplane

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

var syncGroup6 = netip.MustParseAddrPort("[ff02::81]:8848")

// wantedSync returns the daemons that share connections with the other gateways.
// Both directions always run, so that they need not follow the VRRP roles.
func (d *Dataplane) wantedSync(plan *render.HostPlan) ([]kernel.SyncDaemon, error) {
	if !d.options.ConnectionSync || plan.Gateway == nil || plan.Gateway.SyncInterface == "" || len(plan.Services) == 0 {
		return nil, nil
	}
	if crossesFamilies(plan) {
		return nil, kernel.ErrCrossFamilySync
	}
	daemon := kernel.SyncDaemon{Interface: plan.Gateway.SyncInterface, ID: plan.Gateway.SyncID()}
	if plan.Gateway.Address.Is6() {
		daemon.Group = syncGroup6
	}
	sender, receiver := daemon, daemon
	sender.State, receiver.State = kernel.SyncMaster, kernel.SyncBackup
	return []kernel.SyncDaemon{sender.WithDefaults(), receiver.WithDefaults()}, nil
}

func crossesFamilies(plan *render.HostPlan) bool {
	return slices.ContainsFunc(plan.Services, func(service render.Service) bool {
		return slices.ContainsFunc(service.Backends, func(backend render.Backend) bool {
			return topology.FamilyOf(backend.Destination().Addr()) != service.Frontend.Family
		})
	})
}

func (d *Dataplane) stopUnwantedSync(ctx context.Context, wanted []kernel.SyncDaemon, report *Report) {
	unwanted := without(d.owned.SyncDaemons, setOf(wanted))
	if len(unwanted) == 0 || d.ipvs == nil {
		return
	}
	running, err := d.ipvs.SyncDaemons(ctx)
	for _, daemon := range unwanted {
		if err == nil && slices.Contains(running, daemon) {
			if !d.options.DryRun {
				err = d.ipvs.StopSync(ctx, daemon.State)
			}
			report.Changes = append(report.Changes, change("stop "+daemon.String()))
		}
	}
	if report.fail(err); err == nil {
		d.amend(func(owned *state.Owned) { owned.SyncDaemons = without(owned.SyncDaemons, setOf(unwanted)) })
	}
}

// startSync takes the results of wantedSync. It only warns, since new connections
// fail over without it.
func (d *Dataplane) startSync(ctx context.Context, wanted []kernel.SyncDaemon, err error, report *Report) {
	if err == nil && len(wanted) > 0 && d.ipvs != nil {
		err = d.startDaemons(ctx, wanted, report)
	}
	if err != nil {
		report.Warnings = append(report.Warnings, fmt.Sprintf("established connections may not survive a failover: %v", err))
	}
}

func (d *Dataplane) startDaemons(ctx context.Context, wanted []kernel.SyncDaemon, report *Report) error {
	running, err := d.ipvs.SyncDaemons(ctx)
	if err != nil {
		return err
	}
	if foreign := without(running, setOf(wanted)); len(foreign) > 0 {
		return fmt.Errorf("something else runs the %s: stop it, or give --connection-sync=false", foreign[0])
	}
	if missing := without(wanted, setOf(d.owned.SyncDaemons)); len(missing) > 0 {
		if err := d.claim(func(owned *state.Owned) { owned.SyncDaemons = slices.Concat(owned.SyncDaemons, missing) }); err != nil {
			return err
		}
	}
	for _, daemon := range without(wanted, setOf(running)) {
		if !d.options.DryRun {
			if err := d.ipvs.StartSync(ctx, daemon); err != nil {
				return err
			}
		}
		report.Changes = append(report.Changes, change("start "+daemon.String()))
	}
	return nil
}
