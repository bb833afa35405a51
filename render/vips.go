package render

import (
	"cmp"
	"net/netip"

	"github.com/vipsmith/vipsmith/topology"
)

// placeVIPs lets one service choose the interface of a VIP that several share.
func (h *host) placeVIPs(services []*topology.Service) {
	h.placed = map[netip.Addr]*topology.Service{}
	for _, service := range services {
		if service.Interface == "" || !service.IsAnnounced() {
			continue
		}
		for _, vip := range h.values.VIPs(service) {
			if other := h.placed[vip]; other != nil && other.Interface != service.Interface {
				h.found.Errorf(service.Source.At("interface"), "%s puts %s on %q, and %s on %q", service, vip, service.Interface, other, other.Interface).
					Note(other.Source.At("interface"), "set here").
					Fix("give services that share a VIP one interface")
				break
			}
			h.placed[vip] = service
		}
	}
}

func (h *host) addressesOf(vips []netip.Addr, pool *topology.Pool) (addresses []Address) {
	for _, vip := range vips {
		address := Address{vip, h.gateway.InterfaceFor(pool)}
		if chooser := h.placed[vip]; chooser != nil {
			address.Interface = chooser.Interface
		}
		addresses = append(addresses, address)
	}
	return addresses
}

func (h *host) addStaticVIPs(service *topology.Service) {
	if service.Pool == nil || service.Pool.Announce != topology.AnnounceStatic {
		return
	}
	vips := h.addressesOf(h.values.VIPs(service), service.Pool)
	h.plan.Addresses = append(h.plan.Addresses, vips...)
	if service.Count() > 0 && len(vips) > 0 {
		tracked := Tracked{Pool: service.Pool.Name, Service: service.Name, VIPs: vips}
		attach(&tracked.Attachments, service, vips[0].Interface, func(topology.Family) bool { return true })
		h.plan.Tracked = append(h.plan.Tracked, tracked)
	}
}

// attach adds a service's attachments, with the routes and rules of some families.
func attach(to *topology.Attachments, service *topology.Service, link string, takes func(topology.Family) bool) {
	to.Trackers, to.Hooks = append(to.Trackers, service.Trackers...), append(to.Hooks, service.Hooks...)
	for _, route := range service.HostRoutes {
		if !route.Via.IsValid() {
			route.Interface = cmp.Or(route.Interface, link)
		}
		if takes(topology.FamilyOf(route.Prefix.Addr())) {
			to.HostRoutes = append(to.HostRoutes, route)
		}
	}
	for _, rule := range service.HostRules {
		if takes(rule.Family()) {
			to.HostRules = append(to.HostRules, rule)
		}
	}
}
