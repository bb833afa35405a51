package dataplane

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/firewall"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Disown takes what another program now serves out of the record, and names it.
func (d *Dataplane) Disown(frontends []render.Frontend, vips []netip.Addr, sync bool) (left []string) {
	theirs, theirVIPs := setOf(frontends), setOf(vips)
	isTheirs := func(a render.Address) bool { return theirVIPs[a.IP] }
	for _, frontend := range d.owned.Services {
		if theirs[frontend] {
			left = append(left, frontend.String())
		}
	}
	for _, vip := range d.VIPs() {
		if isTheirs(vip) {
			left = append(left, "address "+vip.IP.String())
		}
	}
	d.amend(func(owned *state.Owned) {
		owned.Services = without(owned.Services, theirs)
		owned.Addresses = slices.DeleteFunc(slices.Clone(owned.Addresses), isTheirs)
		owned.Leases = slices.DeleteFunc(slices.Clone(owned.Leases), isTheirs)
		if sync {
			owned.SyncDaemons = nil
		}
	})
	return left
}

// Cleanup removes all that is in the record. The guard goes too, so forwarding
// that we turned on goes first, unless something else has come to need it.
func (d *Dataplane) Cleanup(ctx context.Context) *Report {
	before := &Report{}
	for _, family := range d.owned.Forwarding {
		setting := ForwardingSetting(family)
		if forwardsAtBoot(os.DirFS("/"), family) && !d.turnedOn[family] {
			continue
		}
		if user := d.otherUserOfForwarding(ctx, family); user != "" {
			before.Warnings = append(before.Warnings, fmt.Sprintf("sysctl %s stays 1 for %s, and vipsmith no longer limits what this host forwards", setting.Name(), user))
		} else if d.setSysctl(ctx, Setting{Path: setting.Path, Value: "0", Purpose: "ends forwarding"}, before) {
			before.Changes = append(before.Changes, change("set sysctl "+setting.Name()+" back to 0"))
		}
	}
	clear(d.turnedOn)
	d.EndUpgrade()
	d.amend(func(owned *state.Owned) { owned.Forwarding = nil })
	report := d.Apply(ctx, &render.HostPlan{}, nil, true)
	report.Changes, report.Warnings = append(report.Changes, before.Changes...), append(report.Warnings, before.Warnings...)
	return report
}

func (d *Dataplane) otherUserOfForwarding(ctx context.Context, family topology.Family) string {
	for _, service := range d.table {
		if !d.Owns(service.Frontend) && service.Frontend.Family == family && len(firewall.Pairs(service)) > 0 {
			return "the IPVS service " + service.Frontend.String()
		}
	}
	legacyTables, _ := os.ReadFile("/proc/net/ip_tables_names")
	if found, _ := (firewall.Table{}).HasOthersNAT(ctx); found || slices.Contains(strings.Fields(string(legacyTables)), "nat") {
		return "another program's NAT rules"
	}
	return ""
}
