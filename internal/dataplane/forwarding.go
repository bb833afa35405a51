package dataplane

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

var families = []topology.Family{topology.IPv4, topology.IPv6}

// ForwardingSetting is the sysctl that makes a host a router in a family.
func ForwardingSetting(family topology.Family) Setting {
	path := forwarding4
	if family == topology.IPv6 {
		path = forwarding6
	}
	return Setting{Path: path, Value: "1", Purpose: "forwards the replies of NAT backends", Vital: true}
}

// Forwarding says who has made the host a router.
type Forwarding struct {
	// Owned is the agent's record, and Upgraded says that it may be incomplete.
	Owned    []topology.Family
	Upgraded bool
	// ReportSysctls says that the agent sets none.
	ReportSysctls bool
}

// Ours lists the families in which the host forwards, or is about to, only for
// the agent's sake. A host whose sysctl files turn forwarding on is meant to route.
func (f Forwarding) Ours(ctx context.Context, network *kernel.Network, plan *render.HostPlan) []topology.Family {
	return f.ours(ctx, network, needsOf(&Links{}, plan))
}

func (f Forwarding) ours(ctx context.Context, network *kernel.Network, n needs) []topology.Family {
	return slices.DeleteFunc(slices.Clone(families), func(family topology.Family) bool {
		path := ForwardingSetting(family).Path
		sets := n.has(natInFamily, string(family)) && !f.ReportSysctls && network.SysctlIsWritable(ctx, path)
		if value, _ := network.Sysctl(ctx, path); value == "0" {
			return !sets
		}
		return (!slices.Contains(f.Owned, family) && (!f.Upgraded || !sets)) || forwardsAtBoot(os.DirFS("/"), family)
	})
}

// claimForwarding comes before the guard, and that before the sysctl.
func (d *Dataplane) claimForwarding(ctx context.Context, isUpgraded bool) {
	// Without IPVS, no sysctl is set.
	ours := Forwarding{d.owned.Forwarding, isUpgraded, d.options.ReportSysctls || d.table.isAbsent()}.ours(ctx, d.network, d.needs)
	// Sysctl files do not reach every namespace, so what this process has seen outranks them.
	d.guarded = slices.DeleteFunc(slices.Clone(families), func(f topology.Family) bool { return !slices.Contains(ours, f) && !d.turnedOn[f] })
	if !d.options.DryRun {
		d.owned.Forwarding = model.Without(d.guarded, nil)
	}
}

var forwardingLines = map[topology.Family]*regexp.Regexp{
	topology.IPv4: regexp.MustCompile(`(?m)^\s*-?net[./]ipv4[./](?:ip_forward|conf[./](?:all|\*)[./]forwarding)\s*=\s*(\d+)`),
	topology.IPv6: regexp.MustCompile(`(?m)^\s*-?net[./]ipv6[./]conf[./](?:all|\*)[./]forwarding\s*=\s*(\d+)`),
}

// forwardsAtBoot follows sysctl.d(5): a file hides those of its name in later
// directories, the files apply in the order of their names, and sysctl.conf last.
func forwardsAtBoot(root fs.FS, family topology.Family) (on bool) {
	byName := map[string]string{}
	for _, dir := range []string{"lib", "usr/lib", "usr/local/lib", "run", "etc"} {
		files, _ := fs.Glob(root, dir+"/sysctl.d/*.conf")
		for _, file := range files {
			byName[filepath.Base(file)] = file
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	for _, file := range append(files, "etc/sysctl.conf") {
		content, _ := fs.ReadFile(root, file)
		for _, match := range forwardingLines[family].FindAllSubmatch(content, -1) {
			on = string(match[1]) != "0"
		}
	}
	return on
}
