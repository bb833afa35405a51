package dataplane

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

var syncGroup6 = netip.MustParseAddrPort("[ff02::81]:8848")

// wantedSync returns the daemons that share connections with the other gateways.
// Both directions always run, so that they need not follow the VRRP roles.
func (d *Dataplane) wantedSync(plan *render.HostPlan, n needs) ([]model.SyncDaemon, error) {
	if !d.options.ConnectionSync || plan.Gateway == nil || plan.Gateway.SyncInterface == "" || len(plan.Services) == 0 {
		return nil, nil
	}
	if n.has(crossFamily, "") {
		return nil, kernel.ErrCrossFamilySync
	}
	daemon := model.SyncDaemon{Interface: plan.Gateway.SyncInterface, ID: plan.Gateway.SyncID()}
	if plan.Gateway.Address.Is6() {
		daemon.Group = syncGroup6
	}
	sender, receiver := daemon, daemon
	sender.State, receiver.State = model.SyncMaster, model.SyncBackup
	return []model.SyncDaemon{sender.WithDefaults(), receiver.WithDefaults()}, nil
}

func (d *Dataplane) stopUnwantedSync(ctx context.Context, wanted []model.SyncDaemon, outcome *model.Outcome) {
	unwanted := model.Without(d.owned.SyncDaemons, wanted)
	if len(unwanted) == 0 || d.table.isAbsent() {
		return
	}
	running, err := d.table.ipvs.SyncDaemons(ctx)
	for _, daemon := range unwanted {
		if err == nil && slices.Contains(running, daemon) {
			if !d.options.DryRun {
				err = d.table.ipvs.StopSync(ctx, daemon.State)
			}
			outcome.Changes = append(outcome.Changes, "stop "+daemon.String())
		}
	}
	d.host.Fail(err)
	if err == nil && !d.options.DryRun {
		d.owned.SyncDaemons = model.Without(d.owned.SyncDaemons, unwanted)
	}
}

// startSync takes the results of wantedSync. It only warns, since new connections
// fail over without it.
func (d *Dataplane) startSync(ctx context.Context, wanted []model.SyncDaemon, err error, outcome *model.Outcome) {
	if err == nil && len(wanted) > 0 && !d.table.isAbsent() {
		err = d.startDaemons(ctx, wanted, outcome)
	}
	if err != nil {
		d.host.Warnings = append(d.host.Warnings, fmt.Sprintf("established connections may not survive a failover: %v", err))
	}
}

func (d *Dataplane) startDaemons(ctx context.Context, wanted []model.SyncDaemon, outcome *model.Outcome) error {
	running, err := d.table.ipvs.SyncDaemons(ctx)
	if err != nil {
		return err
	}
	if foreign := model.Without(running, wanted); len(foreign) > 0 {
		return fmt.Errorf("something else runs the %s: stop it, or give --connection-sync=false", foreign[0])
	}
	if !d.options.DryRun {
		d.owned.SyncDaemons = model.Union(d.owned.SyncDaemons, wanted)
	}
	for _, daemon := range model.Without(wanted, running) {
		if !d.options.DryRun {
			if err := d.table.ipvs.StartSync(ctx, daemon); err != nil {
				return err
			}
		}
		outcome.Changes = append(outcome.Changes, "start "+daemon.String())
	}
	return nil
}
