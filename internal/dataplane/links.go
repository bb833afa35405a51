package dataplane

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Links is where a host's addresses are, at one moment.
type Links struct {
	network *kernel.Network
	held    map[netip.Addr]kernel.InterfaceAddress
	subnets map[netip.Prefix]string
	// lengths are those of the subnets, longest first.
	lengths []int
}

// ReadLinks needs no privilege.
func ReadLinks(ctx context.Context, network *kernel.Network) (*Links, error) {
	addresses, err := network.InterfaceAddresses(ctx)
	if err != nil {
		return nil, err
	}
	l := &Links{network: network, held: map[netip.Addr]kernel.InterfaceAddress{}, subnets: map[netip.Prefix]string{}}
	for _, address := range addresses {
		l.held[address.Prefix.Addr()] = address
		if !address.Prefix.IsSingleIP() {
			l.subnets[address.Prefix.Masked()] = address.Interface
			l.lengths = append(l.lengths, address.Prefix.Bits())
		}
	}
	slices.Sort(l.lengths)
	l.lengths = slices.Compact(l.lengths)
	slices.Reverse(l.lengths)
	return l, nil
}

// linkOf names the interface whose subnet holds an address, if one does.
func (l *Links) linkOf(ip netip.Addr) string {
	for _, length := range l.lengths {
		if subnet, err := ip.Prefix(length); err == nil && l.subnets[subnet] != "" {
			return l.subnets[subnet]
		}
	}
	return ""
}

func (l *Links) isLocal(ip netip.Addr) bool {
	_, held := l.held[ip]
	return held || ip.IsLoopback()
}

// Closed lists the VIPs that the agent closes.
func (l *Links) Closed(plan *render.HostPlan) []netip.Addr {
	return l.withoutOwn(plan, plan.ClosedVIPs())
}

// VIPs lists those of the plan's VIPs that are nothing else.
func (l *Links) VIPs(plan *render.HostPlan) []netip.Addr {
	return l.withoutOwn(plan, plan.VIPs())
}

// Where the operator provides a VIP, it may be the host's own address, and to
// treat that as a VIP would lock the operator out.
func (l *Links) withoutOwn(plan *render.HostPlan, vips []netip.Addr) []netip.Addr {
	managed := ipsOf(slices.Concat(plan.Addresses, vipsOfRouters(plan)))
	return slices.DeleteFunc(vips, func(vip netip.Addr) bool {
		isGateway := plan.Gateway != nil && (vip == plan.Gateway.Address || vip == plan.Gateway.Address6)
		return isGateway || vip.IsLoopback() || (l.held[vip].Primary && !managed[vip])
	})
}

// AllVIPs returns those of a plan, and those that the host may still hold of the last one.
func (d *Dataplane) AllVIPs(ctx context.Context, plan *render.HostPlan) map[netip.Addr]bool {
	links, err := ReadLinks(ctx, d.network)
	if err != nil {
		// Apply reports that. Until then, only the plan tells the host's own addresses.
		links = &Links{}
	}
	vips := ipsOf(d.VIPs())
	maps.Copy(vips, setOf(links.VIPs(plan)))
	return vips
}

// Addresses of the benchmarking ranges, for which a host has only its default routes.
var farAway = []netip.Addr{netip.MustParseAddr("198.19.255.254"), netip.MustParseAddr("2001:2::fffe")}

// Public names the interfaces on which clients arrive: those of the VIPs, and of the default routes.
func (l *Links) Public(ctx context.Context, plan *render.HostPlan) []string {
	names := map[string]bool{}
	for _, vip := range slices.Concat(plan.Addresses, vipsOfRouters(plan)) {
		if vip.Interface == "" {
			vip.Interface = l.held[plan.Gateway.Address].Interface
		}
		names[vip.Interface] = true
	}
	for _, vip := range plan.VIPs() {
		names[l.linkOf(vip)], names[l.held[vip].Interface] = true, true
	}
	for _, ip := range farAway {
		maps.Copy(names, setOf(l.network.InterfacesToward(ctx, ip)))
	}
	delete(names, "")
	delete(names, "lo")
	if len(names) == 0 && plan.Gateway != nil && l.isLocal(plan.Gateway.Address) {
		names[l.held[plan.Gateway.Address].Interface] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// backendsOn lists the backends that may use the gateway as their router, by some links.
// A distant one does so only if its replies have to: others could send in its name.
func (l *Links) backendsOn(ctx context.Context, links []string, plan *render.HostPlan, table render.Table) (backends []render.Address) {
	masqueraded, mustReturn := masqueradedFrontends(plan), map[netip.Addr]bool{}
	eachDestination(plan, table, func(frontend render.Frontend, ip netip.Addr, method topology.Method) {
		mustReturn[ip] = mustReturn[ip] || (method == topology.MethodNAT && !masqueraded[frontend])
	})
	for _, ip := range slices.SortedFunc(maps.Keys(mustReturn), netip.Addr.Compare) {
		toward := []string{l.linkOf(ip)}
		if toward[0] == "" && mustReturn[ip] {
			toward = l.network.InterfacesToward(ctx, ip)
		}
		for _, link := range toward {
			if slices.Contains(links, link) && !l.isLocal(ip) {
				backends = append(backends, render.Address{IP: ip, Interface: link})
			}
		}
	}
	return backends
}

// eachDestination visits those of the plan, which may be out of the table for
// now, and those of the table, which may be draining.
func eachDestination(plan *render.HostPlan, table render.Table, visit func(render.Frontend, netip.Addr, topology.Method)) {
	for i := range plan.Services {
		service := &plan.Services[i]
		for j := range service.Backends {
			visit(service.Frontend, service.Backends[j].Destination().Addr(), service.Backends[j].Method)
		}
	}
	for i := range table {
		for _, destination := range table[i].Destinations {
			visit(table[i].Frontend, destination.Address.Addr(), destination.Method)
		}
	}
}
