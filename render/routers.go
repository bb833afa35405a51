package render

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/topology"
)

func (h *host) addRouters(services []*topology.Service) {
	type identity struct {
		link   string
		family topology.Family
		vrid   uint8
	}
	first := map[identity]*topology.Service{}
	holders := map[netip.Addr]*topology.Service{}
	added := map[*alloc.Router]bool{}
	for _, service := range services {
		if service.Pool == nil {
			continue
		}
		h.refuseVIPOfTwoPools(service, holders)
		for _, shared := range h.values.RoutersOf(service) {
			if added[shared] {
				continue
			}
			added[shared] = true
			router := h.router(shared, service.Pool)
			key := identity{router.Interface, router.Family, router.VRID}
			if other := first[key]; other != nil {
				h.found.Errorf(service.Pool.Source.At("segment"), "pools %q and %q use %s vrid %d on one interface of gateway %q",
					other.Pool.Name, service.Pool.Name, router.Family, router.VRID, h.gateway.Name).
					Note(other.Pool.Source.At("segment"), "pool %q is on segment %q", other.Pool.Name, other.Pool.Segment).
					Fix("put the pools on one segment, or give each its own interface")
			}
			first[key] = service
			h.plan.Routers = append(h.plan.Routers, router)
		}
	}
}

// Segments may overlap, but one host cannot tell their addresses apart.
func (h *host) refuseVIPOfTwoPools(service *topology.Service, holders map[netip.Addr]*topology.Service) {
	for _, vip := range h.values.VIPs(service) {
		if other := holders[vip]; other != nil && other.Pool != service.Pool && other.Name != service.Name {
			h.found.Errorf(service.Source.At("vip"), "%s and %s both have %s on gateway %q, from pools %q and %q", service, other, vip, h.gateway.Name, service.Pool.Name, other.Pool.Name).
				Note(other.Source.At("vip"), "%s is defined here", other).
				Fix("pools that share a gateway must not overlap: exclude the address from one")
			return
		}
		holders[vip] = service
	}
}

func (h *host) router(shared *alloc.Router, pool *topology.Pool) Router {
	router := Router{
		VRID: shared.VRID, Family: shared.Family, Pool: pool.Name, Services: shared.Services,
		Version: 3, Interface: cmp.Or(pool.VRRP.Interface, h.gateway.Interface), Interval: topology.Duration(pool.VRRP.Interval),
		Preempt: pool.VRRP.Preempt, Unicast: pool.VRRP.Unicast, SyncGroup: shared.SyncGroup, Peers: []Peer{},
	}
	if shared.Family == topology.IPv4 {
		router.Version, router.PasswordFile = pool.VRRP.Version, pool.VRRP.PasswordFile
	}
	for _, vip := range shared.VIPs {
		router.VIPs = append(router.VIPs, Address{vip, h.interfaceOf(pool)})
	}
	for _, member := range shared.Gateways {
		if member.Name != h.gateway.Name {
			router.Peers = append(router.Peers, Peer{member.Name, member.AddressOf(shared.Family)})
		}
	}
	for _, foreign := range pool.VRRP.Peers {
		listed := foreign == h.gateway.AddressOf(shared.Family) || slices.ContainsFunc(router.Peers, func(p Peer) bool { return p.Address == foreign })
		if topology.FamilyOf(foreign) == shared.Family && !listed {
			router.Peers = append(router.Peers, Peer{Address: foreign})
		}
	}
	return router
}
