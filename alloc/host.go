package alloc

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/topology"
)

const belongsInFleet = "every gateway must agree on it: make this change under layers/"

// CheckHost checks the services that one gateway runs after its own layers.
// Those cannot give a service another VIP of a pool, or another VRID. The host
// may leave a virtual router, but neither join one nor change what it holds.
func (a *Assignment) CheckHost(gateway string, services []*topology.Service) topology.Diagnostics {
	var found topology.Diagnostics
	running := map[placement]*topology.Service{}
	for _, service := range services {
		if service.Pool != nil {
			running[placementOf(service)] = service
			a.checkHostService(gateway, service, &found)
		}
	}
	checked := map[*Router]bool{}
	for _, service := range services {
		if service.Pool == nil || found.HasErrors() {
			continue
		}
		for _, router := range a.RoutersOf(service) {
			if !checked[router] {
				checked[router] = true
				a.checkWholeRouter(gateway, router, service, running, &found)
			}
		}
	}
	return found
}

func (a *Assignment) checkHostService(gateway string, service *topology.Service, found *topology.Diagnostics) {
	refuse := func(what string, fields ...string) {
		found.Errorf(service.Source.At(fields...), "%s: a host's own layers cannot change %s in pool %q", service, what, service.Pool.Name).Fix(belongsInFleet)
	}
	held := a.holdings[placementOf(service)]
	if held == nil && service.VIPFrom != nil {
		// More ports on a VIP that the host already serves change no value.
		held = a.holdings[placementOf(service.VIPFrom)]
	}
	if held == nil {
		found.Errorf(service.Source.At("vip", "pools", "poolSelector"), "%s: a host's own layers cannot add a service to pool %q", service, service.Pool.Name).
			Fix("define it under layers/, where it gets a place in the lock, or give it a vip outside every pool")
		return
	}
	fleet, vips := held.service, a.VIPs(service)
	isOwn := fleet.Name == service.Name
	pinnedElsewhere := slices.ContainsFunc(service.Families, func(family topology.Family) bool {
		pins := ofFamilies(service.Pins, family)
		return len(pins) > 0 && !slices.Equal(pins, ofFamilies(vips, family))
	})
	switch {
	case pinnedElsewhere, isOwn && (!slices.Equal(vips, held.vips) || !slices.Equal(service.Families, fleet.Families)):
		refuse("its VIPs", "vip", "vipFrom", "families")
	case slices.ContainsFunc(vips, func(vip netip.Addr) bool { return !service.Pool.Addresses.Contains(vip) }):
		found.Errorf(takenByGateway(service, vips), "%s: a host's own layers cannot give its VIP in pool %q to a gateway", service, service.Pool.Name).
			Fix("give the gateway another address")
	case !service.UsesVRRP():
	case !fleet.RunsOn(gateway):
		refuse("which gateways hold its VIPs", "gatewaySelector")
	case service.Group != "" && service.Group != fleet.Group:
		refuse("its group", "group")
	case slices.ContainsFunc(a.RoutersOf(service), func(r *Router) bool { return service.VRID != 0 && r.VRID != service.VRID }):
		refuse("its VRID", "vrid")
	case slices.ContainsFunc(a.RoutersOf(service), func(r *Router) bool { return service.SyncGroup != "" && r.SyncGroup != service.SyncGroup }):
		refuse("its sync group", "syncGroup")
	}
}

func takenByGateway(service *topology.Service, vips []netip.Addr) topology.Position {
	for _, gateway := range service.Pool.Gateways {
		if slices.Contains(vips, gateway.Address) {
			return gateway.Source.At("address")
		} else if slices.Contains(vips, gateway.Address6) {
			return gateway.Source.At("address6")
		}
	}
	return service.Source.Position
}

// checkWholeRouter refuses a host that, as the master, would hold only some of
// a router's VIPs.
func (a *Assignment) checkWholeRouter(gateway string, router *Router, present *topology.Service, running map[placement]*topology.Service, found *topology.Diagnostics) {
	for _, name := range router.Services {
		key := placement{name, present.Pool.Name}
		if absent := a.holdings[key].service; running[key] == nil && ownsVIPs(absent) {
			found.Errorf(absent.Source.At("group", "vip"), "gateway %q drops %s, but keeps %s, which has the same VRID", gateway, absent, present).
				Note(present.Source.Position, "defined here").
				Fix("drop all services of the VRID on this host, or none")
			return
		}
	}
}
