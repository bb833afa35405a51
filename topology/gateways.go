package topology

import (
	"cmp"
	"net/netip"
)

func (r *resolver) resolveGateways() {
	poolsOf := map[string][]*Pool{}
	for _, pool := range r.topology.Pools {
		poolsOf[pool.Cluster] = append(poolsOf[pool.Cluster], pool)
	}
	for o := range r.root.each("gateways") {
		who := subjectOf(o)
		complete := r.require(who, o, "cluster", "address")
		if !r.refer(who, o.Field("cluster"), "clusters") || !complete || r.clusters[o.text("cluster")] == nil ||
			o.damagedIn("address6", "pools", "labels") {
			continue
		}
		gateway := &Gateway{
			Name:     o.Name,
			Cluster:  o.text("cluster"),
			Address:  o.address("address"),
			Address6: o.address("address6"),
			Pools:    poolsOf[o.text("cluster")],
			Source:   o.Node,
			labels:   labelsOf(o),
		}
		gateway.readSettings(o, r.clusters[gateway.Cluster])
		if gateway.Address.Is6() && !gateway.Address6.IsValid() {
			gateway.Address6 = gateway.Address
		}
		if o.has("pools") {
			gateway.Pools = r.listedPools(who, o)
		}
		gateway.Interfaces = namedValues(r, who, o.Field("interfaces"), "pools", func(text string) string { return text })
		for _, pool := range gateway.Pools {
			pool.Gateways = append(pool.Gateways, gateway)
		}
		r.topology.Gateways = append(r.topology.Gateways, gateway)
	}
	r.lacksGateways = r.omitsSome("gateways", len(r.topology.Gateways))
}

// readSettings reads the fields that nothing else in a topology depends on.
func (g *Gateway) readSettings(o object, cluster *Cluster) {
	g.Interface, g.Priority, g.Track = o.text("interface"), number[uint8](o, "priority"), o.texts("track")
	g.SyncInterface = cmp.Or(o.text("syncInterface"), cluster.syncInterface)
	timeouts := o.child("timeouts")
	g.Timeouts = Timeouts{Duration(timeouts.duration("tcp")), Duration(timeouts.duration("tcpFin")), Duration(timeouts.duration("udp"))}
}

func (r *resolver) omitsSome(collection string, resolved int) bool {
	defined := r.root.Field(collection)
	return r.partial || (defined != nil && (!defined.usable() || len(defined.Children) > resolved))
}

func (r *resolver) listedPools(who subject, gateway object) []*Pool {
	for _, reference := range gateway.Field("pools").Children {
		pool := r.pools[reference.Text]
		if r.refer(who, reference, "pools") && pool != nil && pool.Cluster != gateway.text("cluster") {
			r.found.Errorf(reference.Position, "%s: pool %q belongs to cluster %q, not to %q", who, pool.Name, pool.Cluster, gateway.text("cluster")).
				Note(pool.Source.At("cluster"), "its cluster is set here").
				Fix("list only pools of the gateway's own cluster")
		}
	}
	var listed []*Pool
	for _, name := range distinct(gateway.texts("pools")) {
		if pool := r.pools[name]; pool != nil && pool.Cluster == gateway.text("cluster") {
			listed = append(listed, pool)
		}
	}
	return listed
}

// ownAddresses returns the gateway's addresses.
func (g *Gateway) ownAddresses() []netip.Addr {
	if g.Address6.IsValid() && g.Address6 != g.Address {
		return []netip.Addr{g.Address, g.Address6}
	}
	return []netip.Addr{g.Address}
}

func (g *Gateway) positionOf(address netip.Addr) Position {
	if address == g.Address {
		return g.Source.At("address")
	}
	return g.Source.At("address6")
}

// AddressOf returns the gateway's address in a family, which is zero if it has none.
func (g *Gateway) AddressOf(family Family) netip.Addr {
	switch {
	case family == IPv6:
		return g.Address6
	case g.Address.Is4():
		return g.Address
	default:
		return netip.Addr{}
	}
}
