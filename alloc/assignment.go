package alloc

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/topology"
)

// Assignment says which VIPs and VRIDs each service has.
type Assignment struct {
	holdings map[placement]*holding
	routers  map[string][]*Router
	// formerly holds the earlier names of each value's services.
	formerly map[slot][]string
	// removed holds the values whose owners are known to be gone, and not renamed.
	removed map[slot]bool
	// unused holds the values that the lock accounts for, and no service has.
	unused map[slot]bool
	// segments holds the segment of each pool of the topology.
	segments map[string]string
}

// Router is one virtual router: a VRID, and the services and VIPs that share it.
// Its lists are sorted.
type Router struct {
	VRID      uint8
	Family    topology.Family
	Services  []string
	VIPs      []netip.Addr
	Gateways  []*topology.Gateway
	SyncGroup string

	group string
}

// placement is a service in one pool, or with none.
type placement struct {
	service, pool string
}

func placementOf(service *topology.Service) placement {
	if service.Pool == nil {
		return placement{service: service.Name}
	}
	return placement{service.Name, service.Pool.Name}
}

// holding is what a service has in one pool.
type holding struct {
	// service is nil in an assignment made from a lock alone.
	service *topology.Service
	segment string
	vips    []netip.Addr
	routers []*Router
}

func (h *holding) router(family topology.Family) *Router {
	for _, router := range h.routers {
		if router.Family == family {
			return router
		}
	}
	return nil
}

func newAssignment() *Assignment {
	return &Assignment{
		holdings: map[placement]*holding{}, routers: map[string][]*Router{},
		formerly: map[slot][]string{}, removed: map[slot]bool{}, unused: map[slot]bool{}, segments: map[string]string{},
	}
}

func (a *Assignment) noteFreed(lock *Lock) {
	for _, place := range lock.freed {
		a.unused[place] = true
	}
}

// VIPs returns a service's VIPs, sorted. The service may be one of the verified
// topology, or of a host's that CheckHost accepts.
func (a *Assignment) VIPs(service *topology.Service) []netip.Addr {
	switch {
	case service.VIPFrom != nil:
		return ofFamilies(a.VIPs(service.VIPFrom), service.Families...)
	case service.Pool == nil:
		return service.Pins
	}
	if held := a.holdings[placementOf(service)]; held != nil {
		return ofFamilies(held.vips, service.Families...)
	}
	return nil
}

// Routers returns the virtual routers of a pool, by family and VRID.
func (a *Assignment) Routers(pool string) []*Router {
	return a.routers[pool]
}

// RoutersOf returns the virtual routers that hold a service's VIPs.
func (a *Assignment) RoutersOf(service *topology.Service) []*Router {
	owner := service
	if service.VIPFrom != nil {
		owner = service.VIPFrom
	}
	held := a.holdings[placementOf(owner)]
	if held == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(held.routers), func(r *Router) bool { return !slices.Contains(service.Families, r.Family) })
}

func ofFamilies(addresses []netip.Addr, families ...topology.Family) []netip.Addr {
	var chosen []netip.Addr
	for _, address := range addresses {
		if slices.Contains(families, topology.FamilyOf(address)) {
			chosen = append(chosen, address)
		}
	}
	return chosen
}

// Recorded returns what a lock says by itself. It stands in for the base of
// CheckTransition when the topology there is invalid.
func Recorded(lock *Lock) *Assignment {
	a := newAssignment()
	for _, e := range lock.entries {
		if e.isReleased() {
			continue
		}
		a.formerly[e.slot] = e.formerly
		router := &Router{VRID: e.vrid, Family: e.family, Services: e.services, group: e.group}
		for _, service := range e.services {
			key := placement{service, e.pool}
			if a.holdings[key] == nil {
				a.holdings[key] = &holding{segment: e.segment}
			}
			if held := a.holdings[key]; e.isVIP() {
				held.vips = append(held.vips, e.address)
				slices.SortFunc(held.vips, netip.Addr.Compare)
			} else {
				held.routers = append(held.routers, router)
			}
		}
	}
	return a
}
