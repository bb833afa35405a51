package dataplane

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Setting is a sysctl that the plan needs. Each holds for the whole namespace,
// so it stays when the plan changes: something else may rely on it by then.
type Setting struct {
	// Path has slashes, as kernel.Network takes it.
	Path, Value, Purpose string
	// Vital says that some service carries no traffic at all without it.
	Vital bool
}

func enable(path, purpose string) Setting { return Setting{Path: path, Value: "1", Purpose: purpose} }

// Name is the setting as the sysctl program spells it.
func (s Setting) Name() string {
	return strings.NewReplacer("/", ".", ".", "/").Replace(s.Path)
}

const (
	forwarding4 = "net/ipv4/ip_forward"
	forwarding6 = "net/ipv6/conf/all/forwarding"
	// Conntrack is the setting with which IPVS keeps conntrack's entries of its connections.
	Conntrack    = "net/ipv4/vs/conntrack"
	conntrackMax = "net/netfilter/nf_conntrack_max"
)

// needs is what a plan's services use.
type needs struct {
	persistence, snat bool
	// hashing says that another gateway would send a flow to the same backend.
	hashing bool
	// nat holds the destinations that are reached by NAT.
	nat map[topology.Family][]netip.Addr
}

func needsOf(plan *render.HostPlan) needs {
	n := needs{nat: map[topology.Family][]netip.Addr{}}
	for i := range plan.Services {
		service := &plan.Services[i]
		n.persistence = n.persistence || service.Persistence != render.Persistence{}
		hashes := service.Scheduler == "mh" || service.Scheduler == "sh" || service.Scheduler == "dh"
		for j := range service.Backends {
			backend := &service.Backends[j]
			translated := backend.Method == topology.MethodNAT
			n.hashing = n.hashing || (hashes && (!translated || !service.SNAT))
			if translated {
				n.snat = n.snat || service.SNAT
				n.nat[service.Frontend.Family] = append(n.nat[service.Frontend.Family], backend.Destination().Addr())
			}
		}
	}
	return n
}

func settingsFor(ctx context.Context, network *kernel.Network, plan *render.HostPlan) []Setting {
	n := needsOf(plan)
	settings := []Setting{enable("net/ipv4/vs/expire_nodest_conn", "moves the flows of a deleted backend")}
	if n.persistence {
		settings = append(settings, enable("net/ipv4/vs/expire_quiescent_template", "moves persistent clients off a drained backend"))
	}
	if n.hashing {
		const adopts = "takes on the hashed flows that another gateway began"
		settings = append(settings, enable("net/ipv4/vs/sloppy_tcp", adopts), enable("net/ipv4/vs/sloppy_sctp", adopts),
			enable("net/ipv4/vs/schedule_icmp", "passes path MTU errors on to the backends of hashed flows"))
	}
	if len(n.nat) > 0 {
		settings = append(settings, conntrackSettings(ctx, network, plan, n)...)
	}
	links, _ := net.Interfaces()
	if backends := n.nat[topology.IPv4]; len(backends) > 0 {
		settings = append(settings, ForwardingSetting(topology.IPv4))
		settings = append(settings, redirectSettings(links, backends)...)
	}
	if len(n.nat[topology.IPv6]) > 0 {
		settings = append(settings, routerAdvertSettings(ctx, network, links)...)
		settings = append(settings, ForwardingSetting(topology.IPv6))
	}
	return settings
}

func conntrackSettings(ctx context.Context, network *kernel.Network, plan *render.HostPlan, n needs) []Setting {
	tracking := enable(Conntrack, "lets snat and a firewall see the connections of IPVS")
	tracking.Vital = n.snat
	settings := []Setting{tracking}
	if plan.Gateway != nil && plan.Gateway.SyncInterface != "" {
		settings = append(settings, enable("net/netfilter/nf_conntrack_tcp_be_liberal", "lets a connection come back from another gateway"))
	}
	// IPVS has no limit on its connections, and conntrack's is meant for a host's own. An entry
	// takes about 300 bytes, and more than two million would crowd the default hash table.
	const memoryPerEntry, maxEntries = 4 << 10, 2 << 20
	wanted := min(kernel.TotalMemory()/memoryPerEntry, maxEntries)
	value, _ := network.Sysctl(ctx, conntrackMax)
	// Only the host's own namespace can set it.
	if limit, _ := strconv.ParseUint(value, 10, 64); limit > 0 && limit < wanted && network.SysctlIsWritable(ctx, conntrackMax) {
		settings = append(settings, Setting{Path: conntrackMax, Value: strconv.FormatUint(wanted, 10), Purpose: "leaves room for the connections of NAT services"})
	}
	return settings
}

// A backend on the client's link would be redirected to answer it directly, past
// the NAT. The kernel sends redirects if either the link or "all" says so.
func redirectSettings(links []net.Interface, backends []netip.Addr) []Setting {
	const purpose = "keeps the replies of NAT backends on the gateway"
	var settings []Setting
	for _, link := range links {
		if link.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, _ := link.Addrs()
		if slices.ContainsFunc(addresses, func(address net.Addr) bool {
			subnet, err := netip.ParsePrefix(address.String())
			return err == nil && !subnet.IsSingleIP() && slices.ContainsFunc(backends, subnet.Contains)
		}) {
			settings = append(settings, Setting{Path: "net/ipv4/conf/" + link.Name + "/send_redirects", Value: "0", Purpose: purpose})
		}
	}
	if len(settings) > 0 {
		settings = append(settings, Setting{Path: "net/ipv4/conf/all/send_redirects", Value: "0", Purpose: purpose})
	}
	return settings
}

// Turning forwarding on drops the default routes that router advertisements gave,
// unless accept_ra is 2.
func routerAdvertSettings(ctx context.Context, network *kernel.Network, links []net.Interface) []Setting {
	if value, _ := network.Sysctl(ctx, forwarding6); value != "0" {
		return nil
	}
	var settings []Setting
	for _, link := range links {
		name := "net/ipv6/conf/" + link.Name + "/accept_ra"
		if value, _ := network.Sysctl(ctx, name); value == "1" && link.Flags&net.FlagLoopback == 0 {
			settings = append(settings, Setting{Path: name, Value: "2", Purpose: "keeps the default route while forwarding"})
		}
	}
	return settings
}

// UnmetSettings lists the sysctls that a plan needs and the current namespace
// lacks, in the order in which they must be set.
func UnmetSettings(ctx context.Context, network *kernel.Network, plan *render.HostPlan) []Setting {
	if len(plan.Services) == 0 {
		return nil
	}
	return slices.DeleteFunc(settingsFor(ctx, network, plan), func(s Setting) bool {
		value, err := network.Sysctl(ctx, s.Path)
		return value == s.Value || (errors.Is(err, fs.ErrNotExist) && strings.Contains(s.Path, "/conf/"))
	})
}

// applySysctls turns forwarding on only if its guard is in place.
func (d *Dataplane) applySysctls(ctx context.Context, plan *render.HostPlan, isGuarded bool, report *Report) {
	d.withheldForwarding = false
	if d.ipvs == nil {
		return
	}
	for _, s := range UnmetSettings(ctx, d.network, plan) {
		family := slices.IndexFunc(families, func(f topology.Family) bool { return ForwardingSetting(f) == s })
		switch {
		case d.options.DryRun || d.options.ReportSysctls:
			report.Warnings = append(report.Warnings, fmt.Sprintf("sysctl %s should be %s, which %s", s.Name(), s.Value, s.Purpose))
		case family >= 0 && !isGuarded:
			d.withheldForwarding = true
			report.fail(fmt.Errorf("sysctl %s stays 0 until the rules that limit forwarding are in place", s.Name()))
		case d.setSysctl(ctx, s, report) && family >= 0:
			d.turnedOn[families[family]] = true
		}
	}
}

func (d *Dataplane) setSysctl(ctx context.Context, s Setting, report *Report) (changed bool) {
	previous, err := d.network.SetSysctl(ctx, s.Path, s.Value)
	if err != nil {
		report.Warnings = append(report.Warnings, fmt.Sprintf("cannot set sysctl %s to %s, which %s (%v): set it on the host", s.Name(), s.Value, s.Purpose, err))
		return false
	}
	if previous != s.Value {
		report.Settings = append(report.Settings, fmt.Sprintf("%s: %s -> %s, which %s", s.Name(), previous, s.Value, s.Purpose))
	}
	return previous != s.Value
}
