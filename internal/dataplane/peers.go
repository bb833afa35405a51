package dataplane

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/dataplane/firewall"
	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// peers are the hosts that may send this one, as a backend of direct routing, what they have
// balanced already. Only its MAC address tells such a packet from a client's.
type peers struct {
	// gateways are the other members of the routers.
	gateways []netip.Addr
	// neighbors has those and the other backends, with the interface of each. It is empty unless this host is such a backend.
	neighbors []render.Address
	macs      map[netip.Addr]kernel.MAC
}

// directPeers lists a service's other backends of direct routing, if this host is one too. They
// hold the VIP themselves, so what they send to it is never their own request.
func (l *Links) directPeers(service *render.Service) (others []netip.Addr, isBackend bool) {
	isDirect := func(b render.Backend) bool { return b.Method == topology.MethodDirect }
	if service == nil || !slices.ContainsFunc(service.Backends, func(b render.Backend) bool { return isDirect(b) && l.isLocal(b.Destination().Addr()) }) {
		return nil, false
	}
	for _, backend := range service.Backends {
		if ip := backend.Destination().Addr(); isDirect(backend) && !l.isLocal(ip) {
			others = append(others, ip)
		}
	}
	return others, true
}

func (d *Dataplane) findPeers(ctx context.Context) error {
	p := &d.peers
	p.gateways, p.neighbors = nil, nil
	if !d.needs.has(directBackend, "") {
		p.macs = nil
		return nil
	}
	all := map[netip.Addr]bool{}
	for _, router := range d.plan.Routers {
		for _, peer := range router.Peers {
			all[peer.Address] = true
		}
	}
	p.gateways = slices.Collect(maps.Keys(all))
	for need, count := range d.needs {
		if need.kind == directPeer && count > 0 {
			all[netip.MustParseAddr(need.of)] = true
		}
	}
	for ip := range all {
		for _, link := range d.links.subnets.lookup(ip) {
			p.neighbors = append(p.neighbors, render.Address{IP: ip, Interface: link})
		}
	}
	maps.DeleteFunc(p.macs, func(ip netip.Addr, _ kernel.MAC) bool { return !all[ip] })
	_, err := p.learn(ctx, d.network)
	return err
}

// learn keeps the last address of a peer that the kernel has forgotten, since that one may still send.
func (p *peers) learn(ctx context.Context, network *kernel.Network) (changed bool, err error) {
	if len(p.neighbors) == 0 {
		return false, nil
	}
	found, err := network.Neighbors(ctx, p.neighbors)
	if p.macs == nil {
		p.macs = map[netip.Addr]kernel.MAC{}
	}
	for ip, mac := range found {
		changed = changed || p.macs[ip] != mac
		p.macs[ip] = mac
	}
	return changed, err
}

func (d *Dataplane) forwardedTo(service *render.Service) (forwarded []firewall.Forwarded) {
	if len(d.peers.macs) == 0 {
		return nil
	}
	others, isBackend := d.links.directPeers(service)
	if !isBackend {
		return nil
	}
	for _, ip := range slices.Concat(others, d.peers.gateways) {
		if mac, isKnown := d.peers.macs[ip]; isKnown {
			forwarded = append(forwarded, firewall.Forwarded{Frontend: service.Frontend, By: mac})
		}
	}
	return forwarded
}
