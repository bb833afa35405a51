package topology

import (
	"fmt"
	"net/netip"
	"slices"
)

// An Occupant is a machine that the topology places at an address inside some pool.
type Occupant struct {
	Name     string
	Position Position
	// senders are the gateways that talk to it.
	senders []*Gateway
}

// Occupants finds the backends, second tiers and foreign routers that a pool covers.
type Occupants map[occupied][]Occupant

// Networks may share their addresses, so an occupant counts only on the segment and
// in the cluster of the pool that leads to it. With no pool, it counts everywhere.
type occupied struct {
	segment, cluster string
	address          netip.Addr
}

// Occupants lists them, at the cost of a look at every backend.
func (t *Topology) Occupants() Occupants {
	all, pools := Occupants{}, t.resolver.allPools
	add := func(pool *Pool, address netip.Addr, describe func() Occupant) {
		if !pools.union.Contains(address) {
			return
		}
		keys := []occupied{{address: address}}
		if pool != nil {
			keys = []occupied{{segment: pool.Segment, address: address}, {cluster: pool.Cluster, address: address}}
		}
		for _, key := range keys {
			all[key] = append(all[key], describe())
		}
	}
	for _, service := range t.Services {
		for i := range service.Backends {
			backend := &service.Backends[i]
			add(service.Pool, backend.Address, func() Occupant {
				return Occupant{fmt.Sprintf("backend %q of %s", backend.Name, service), backend.Source.At("address"), service.Gateways}
			})
		}
	}
	for _, route := range t.Routes {
		add(nil, route.Via, func() Occupant {
			senders := slices.DeleteFunc(slices.Clone(t.Gateways), func(g *Gateway) bool { return route.gateways != nil && !route.gateways[g] })
			return Occupant{fmt.Sprintf("the via of route %q", route.Name), route.Source.At("via"), senders}
		})
	}
	if t.own != nil {
		return all
	}
	for _, pool := range t.Pools {
		for _, peer := range pool.VRRP.Peers {
			add(pool, peer, func() Occupant {
				return Occupant{fmt.Sprintf("a VRRP peer of pool %q", pool.Name), pool.Source.Field("vrrp").At("peers"), pool.Gateways}
			})
		}
	}
	return all
}

// At lists those that have an address of a pool.
func (o Occupants) At(pool *Pool, address netip.Addr) []Occupant {
	return slices.Concat(o[occupied{segment: pool.Segment, address: address}], o[occupied{cluster: pool.Cluster, address: address}], o[occupied{address: address}])
}

// MayBe reports whether the occupant can be the service itself, as a second tier on other gateways.
func (o Occupant) MayBe(service *Service) bool {
	return len(o.senders) > 0 && !slices.ContainsFunc(o.senders, func(g *Gateway) bool { return service.RunsOn(g.Name) })
}
