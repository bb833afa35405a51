package dataplane

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// applyTimeouts leaves those that the plan does not name, like a sysctl that it no longer needs.
func (d *Dataplane) applyTimeouts(ctx context.Context, outcome *model.Outcome) error {
	if d.plan.Gateway == nil || d.plan.Gateway.Timeouts == (topology.Timeouts{}) || d.table.isAbsent() {
		return nil
	}
	current, err := d.table.ipvs.Timeouts(ctx)
	if err != nil {
		return err
	}
	planned := d.plan.Gateway.Timeouts
	wanted := kernel.Timeouts{
		TCP:    cmp.Or(time.Duration(planned.TCP), current.TCP),
		TCPFin: cmp.Or(time.Duration(planned.TCPFin), current.TCPFin),
		UDP:    cmp.Or(time.Duration(planned.UDP), current.UDP),
	}
	if wanted == current {
		return nil
	}
	if !d.options.DryRun {
		if err := d.table.ipvs.SetTimeouts(ctx, wanted); err != nil {
			return err
		}
	}
	outcome.Changes = append(outcome.Changes, fmt.Sprintf("set timeouts tcp %s, tcpFin %s, udp %s", wanted.TCP, wanted.TCPFin, wanted.UDP))
	return nil
}
