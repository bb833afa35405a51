package keepalived

import (
	"net/netip"
	"path"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// pool is the VIPs that are announced alike.
type pool struct {
	poolSettings
	name      string
	at        topology.Position
	addresses []netip.Addr
	peers     []netip.Addr
}

type poolSettings struct {
	adverts
	static bool
	links
	// foreignPeers spells the unicast peers that are not gateways.
	foreignPeers string
}

func (s *site) settingsOf(in *instance) (poolSettings, []netip.Addr) {
	peers := slices.DeleteFunc(slices.Clone(in.peers), func(peer netip.Addr) bool { return s.ownerOf(peer) != nil })
	return poolSettings{adverts: in.adverts, foreignPeers: draft.AddressList(peers)}, peers
}

func (s *site) poolFor(settings poolSettings, at topology.Position) *pool {
	if i := slices.IndexFunc(s.pools, func(p *pool) bool { return p.poolSettings == settings }); i >= 0 {
		return s.pools[i]
	}
	name := s.Cluster
	if settings.static {
		name += "-static"
	} else if settings.device != "" {
		name += "-" + settings.device
	}
	p := &pool{poolSettings: settings, name: s.poolNames.Take(name), at: at}
	s.pools = append(s.pools, p)
	return p
}

// placeStaticAddresses takes the addresses that are VIPs: every host has them, as
// a /32 or a /128. The others are part of a host's own network setup.
func (s *site) placeStaticAddresses() {
	for _, h := range s.hosts {
		for _, v := range h.static {
			address := v.prefix.Addr()
			lacksIt := func(other *host) bool {
				return !slices.ContainsFunc(other.static, func(own vip) bool { return own.prefix == v.prefix })
			}
			_, placed := s.placements[address]
			switch {
			case !v.prefix.IsSingleIP() || slices.ContainsFunc(s.hosts, lacksIt) || s.ownerOf(address) != nil:
				v.lose("the agent does not set up a host's own addresses")
			case !s.hasGateways:
				v.lose("without every gateway's address there is no pool, so nothing will hold it").Fix("give --gateway NAME=ADDRESS for each host")
			case !placed:
				p := s.poolFor(poolSettings{static: true, links: links{device: v.device}}, v.at)
				p.addresses = append(p.addresses, address)
				s.addFloating(draft.Floating{At: v.at, Name: "static-" + address.String(), Addresses: []netip.Addr{address}, Placement: draft.Placement{Pool: p.name, Accept: true}})
			}
		}
	}
}

func (s *site) poolNode(p *pool) *draft.Node {
	fields := []*draft.Node{draft.Text("cluster", s.Cluster), draft.Text("addresses", draft.AddressList(p.addresses)), draft.Text("interface", p.device)}
	if p.static {
		return draft.Object(p.name, p.at, append(fields, draft.Text("announce", topology.AnnounceStatic))...)
	}
	var passwordFile string
	if p.password != "" {
		passwordFile = path.Join(s.PasswordDir, p.name+".password")
		s.report.Warnf(p.at, "the password of pool %q is not copied", p.name).Fix("write the value of auth_pass to %s on each gateway", passwordFile)
	}
	var peers []string
	for _, peer := range p.peers {
		peers = append(peers, peer.String())
	}
	vrrp := p.node(draft.Texts("peers", peers), draft.Text("interface", p.advertLink), draft.Text("passwordFile", passwordFile))
	return draft.Object(p.name, p.at, append(fields, draft.Text("segment", p.segment), vrrp)...)
}
