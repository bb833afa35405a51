package dataplane

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/dataplane/firewall"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Release makes the record hold what a plan names, which a start would adopt too, but for what is to be kept.
func (d *Dataplane) Release(release model.Release) {
	if plan := release.Plan; plan != nil {
		daemons, _ := d.wantedSync(plan, needsOf(d.links, plan))
		d.owned.SyncDaemons, d.owned.Firewall = model.Union(d.owned.SyncDaemons, slices.Concat(daemons, hearingAll(daemons))), d.owned.Firewall || len(plan.Services) > 0
	}
	if release.Keep.Sync {
		d.owned.SyncDaemons = nil
	}
}

// endForwarding comes before the guard goes. It turns off the forwarding that we
// turned on, unless something else has come to need it.
func (d *Dataplane) endForwarding(ctx context.Context, update model.Update, outcome *model.Outcome) {
	ours := map[render.Frontend]bool{}
	for _, operation := range update.Operations {
		ours[operation.Frontend] = true
	}
	others := slices.DeleteFunc(d.table.Read(ctx, model.Read{}).Table, func(s render.VirtualService) bool { return ours[s.Frontend] })
	for _, family := range d.owned.Forwarding {
		setting := ForwardingSetting(family)
		if forwardsAtBoot(os.DirFS("/"), family) && !d.turnedOn[family] {
			continue
		}
		if user := otherUserOfForwarding(ctx, family, others); user != "" {
			outcome.Warnings = append(outcome.Warnings, fmt.Sprintf("sysctl %s stays 1 for %s, and vipsmith no longer limits what this host forwards", setting.Name(), user))
		} else if d.setSysctl(ctx, Setting{Path: setting.Path, Value: "0", Purpose: "ends forwarding"}, &model.Outcome{}) {
			outcome.Changes = append(outcome.Changes, "set sysctl "+setting.Name()+" back to 0")
		}
	}
	clear(d.turnedOn)
	d.owned.Forwarding = nil
}

func otherUserOfForwarding(ctx context.Context, family topology.Family, others render.Table) string {
	for _, service := range others {
		if service.Frontend.Family == family && len(firewall.Pairs(service)) > 0 {
			return "the IPVS service " + service.Frontend.String()
		}
	}
	legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names")
	if found, _ := firewall.HasOthersNAT(ctx); found || slices.Contains(strings.Fields(string(legacyTables)), "nat") {
		return "another program's NAT rules"
	}
	return ""
}
