package render

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/topology"
)

// VIPs lists, in order, every address on which the host serves, whoever announces it.
func (p *HostPlan) VIPs() []netip.Addr {
	vips := p.balancedVIPs()
	for _, vip := range p.Closed {
		vips[vip] = true
	}
	for _, vip := range p.Announced() {
		vips[vip.IP] = true
	}
	return sortedDifference(vips, nil)
}

// ClosedVIPs lists, in order, the VIPs on which the host's own programs must not
// answer: those whose services all have ports or a mark, and none of them accepts.
func (p *HostPlan) ClosedVIPs() []netip.Addr {
	closed := p.balancedVIPs()
	for _, vip := range p.Closed {
		closed[vip] = true
	}
	for _, vip := range p.Open {
		delete(closed, vip)
	}
	return sortedDifference(closed, nil)
}

// balancedVIPs are those of the frontends, and of the routers that float nothing else.
func (p *HostPlan) balancedVIPs() map[netip.Addr]bool {
	vips, balanced := map[netip.Addr]bool{}, map[[2]string]bool{}
	for _, service := range p.Services {
		balanced[[2]string{service.Pool, service.Name}] = true
		if service.Frontend.Mark == 0 {
			vips[service.Frontend.Address.Addr()] = true
		}
	}
	for _, router := range p.Routers {
		if slices.ContainsFunc(router.Services, func(name string) bool { return !balanced[[2]string{router.Pool, name}] }) {
			continue
		}
		for _, vip := range router.VIPs {
			vips[vip.IP] = true
		}
	}
	return vips
}

// noteOpenAndClosed records only the exceptions, which most plans do not have.
func (h *host) noteOpenAndClosed(services []*topology.Service) {
	closed := map[netip.Addr]bool{}
	for _, service := range services {
		for _, vip := range h.values.VIPs(service) {
			soFar, seen := closed[vip]
			closed[vip] = (soFar || !seen) && service.Balances() && !service.Accept
		}
	}
	balanced := h.plan.balancedVIPs()
	h.plan.Open, h.plan.Closed = sortedDifference(balanced, closed), sortedDifference(closed, balanced)
}

func sortedDifference(these, without map[netip.Addr]bool) (rest []netip.Addr) {
	for vip, in := range these {
		if in && !without[vip] {
			rest = append(rest, vip)
		}
	}
	slices.SortFunc(rest, netip.Addr.Compare)
	return rest
}

// WithExposureOf completes a plan of a release that knew neither closed VIPs nor
// syncInterface. It closes only what the later plan closes, and syncs as that does.
func (p *HostPlan) WithExposureOf(later *HostPlan) *HostPlan {
	plan, closed := *p, map[netip.Addr]bool{}
	for _, vip := range later.ClosedVIPs() {
		closed[vip] = true
	}
	plan.Open = sortedDifference(p.balancedVIPs(), closed)
	if p.Gateway != nil && later.Gateway != nil {
		plan.Gateway = new(*p.Gateway)
		plan.Gateway.SyncInterface = later.Gateway.SyncInterface
	}
	return &plan
}

// Announced lists the VIPs that the host puts on an interface: the static ones, and its routers'.
func (p *HostPlan) Announced() []Address {
	vips := slices.Clone(p.Addresses)
	for _, router := range p.Routers {
		vips = append(vips, router.VIPs...)
	}
	return vips
}
