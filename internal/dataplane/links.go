package dataplane

import (
	"cmp"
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
	held    map[netip.Addr]kernel.InterfaceAddress
	subnets prefixTable
	// routes is empty until ReadRoutes.
	routes prefixTable
}

// ReadLinks needs no privilege.
func ReadLinks(ctx context.Context, network *kernel.Network) (*Links, error) {
	addresses, err := network.InterfaceAddresses(ctx)
	if err != nil {
		return nil, err
	}
	l := &Links{held: map[netip.Addr]kernel.InterfaceAddress{}}
	for _, address := range addresses {
		l.held[address.Prefix.Addr()] = address
		if !address.Prefix.IsSingleIP() {
			l.subnets.add(address.Prefix.Masked(), address.Interface)
		}
	}
	return l, nil
}

// ReadRoutes must come before Public. It is apart since a router may have a million.
func (l *Links) ReadRoutes(ctx context.Context, network *kernel.Network) error {
	routes, err := network.Routes(ctx)
	for _, route := range routes {
		l.routes.add(route.Prefix, route.Interface)
	}
	return err
}

// prefixTable finds the interfaces of the longest prefix that holds an address.
type prefixTable struct {
	links map[netip.Prefix][]string
	// lengths are those in use, in ascending order.
	lengths []int
}

func (t *prefixTable) add(prefix netip.Prefix, link string) {
	if t.links == nil {
		t.links = map[netip.Prefix][]string{}
	}
	t.links[prefix] = union(t.links[prefix], []string{link})
	if at, known := slices.BinarySearch(t.lengths, prefix.Bits()); !known {
		t.lengths = slices.Insert(t.lengths, at, prefix.Bits())
	}
}

func (t *prefixTable) lookup(ip netip.Addr) []string {
	for _, length := range slices.Backward(t.lengths) {
		if prefix, err := ip.Prefix(length); err == nil && t.links[prefix] != nil {
			return t.links[prefix]
		}
	}
	return nil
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
		besideGateway := plan.Gateway != nil && l.held[vip].Interface == l.held[plan.Gateway.Address].Interface
		return isGateway || vip.IsLoopback() || (l.held[vip].Primary && !managed[vip] && !besideGateway)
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

// Public names the interfaces on which clients arrive: those of the VIPs, and of the default routes.
// A floating VIP on a link of the backends is their router, and so does not count.
func (l *Links) Public(plan *render.HostPlan) []string {
	names, inside, balanced, announced := map[string]bool{}, map[string]bool{}, setOf(plan.ClosedVIPs()), map[netip.Addr]string{}
	eachDestination(plan, nil, func(frontend render.Frontend, ip netip.Addr, _ topology.Method) {
		balanced[frontend.Address.Addr()] = true
		for _, link := range l.subnets.lookup(ip) {
			inside[link] = true
		}
	})
	for _, vip := range slices.Concat(plan.Addresses, vipsOfRouters(plan)) {
		announced[vip.IP] = cmp.Or(vip.Interface, l.held[plan.Gateway.Address].Interface)
	}
	for _, vip := range plan.VIPs() {
		for _, link := range append([]string{announced[vip], l.held[vip].Interface}, l.subnets.lookup(vip)...) {
			if balanced[vip] || !inside[link] {
				names[link] = true
			}
		}
	}
	for _, everywhere := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
		maps.Copy(names, setOf(l.routes.links[netip.PrefixFrom(everywhere, 0)]))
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
func (l *Links) backendsOn(links []string, plan *render.HostPlan, table render.Table) (backends []render.Address) {
	masqueraded, mustReturn := masqueradedFrontends(plan), map[netip.Addr]bool{}
	eachDestination(plan, table, func(frontend render.Frontend, ip netip.Addr, method topology.Method) {
		mustReturn[ip] = mustReturn[ip] || (method == topology.MethodNAT && !masqueraded[frontend])
	})
	for ip := range mustReturn {
		toward := l.subnets.lookup(ip)
		if toward == nil && mustReturn[ip] {
			toward = l.routes.lookup(ip)
		}
		for _, link := range toward {
			if slices.Contains(links, link) && !l.isLocal(ip) {
				backends = append(backends, render.Address{IP: ip, Interface: link})
			}
		}
	}
	slices.SortStableFunc(backends, func(a, b render.Address) int { return a.IP.Compare(b.IP) })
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
