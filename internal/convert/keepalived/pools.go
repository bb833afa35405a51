package keepalived

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"time"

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
	// link and device are empty where they are the gateway's interface.
	link, device string
	// foreignPeers spells the unicast peers that are not gateways.
	foreignPeers string
}

// router is one virtual router, as each of its hosts has it.
type router []*instance

func (s *site) routers() []router {
	type identity struct {
		vrid uint8
		vip  netip.Addr
	}
	var routers []router
	index := map[identity]int{}
	for _, h := range s.hosts {
		for _, in := range h.instances {
			i := len(routers)
			for _, v := range in.vips {
				if known, ok := index[identity{in.vrid, v.prefix.Addr()}]; ok {
					i = known
				}
			}
			if i == len(routers) {
				routers = append(routers, nil)
			}
			routers[i] = append(routers[i], in)
			for _, v := range in.vips {
				index[identity{in.vrid, v.prefix.Addr()}] = i
			}
		}
	}
	return routers
}

func (s *site) placeRouters() {
	names := draft.Names{}
	for _, r := range s.routers() {
		floating := draft.Floating{At: r[0].at, Name: s.qualified(draft.Name(r[0].word(1))), Addresses: s.claimVIPs(r)}
		if !s.hasGateways {
			for _, in := range r {
				in.lose("without every gateway's address there is no pool, so nothing will hold its VIPs").
					Fix("give --gateway NAME=ADDRESS for each host")
			}
			floating.Placement.Accept = r[0].accepts
		} else if len(floating.Addresses) > 0 {
			floating.Placement = s.placeRouter(r, floating.Addresses)
			floating.Placement.Router = names.Take(floating.Name)
		}
		s.addFloating(floating)
	}
}

func (s *site) addFloating(floating draft.Floating) {
	for _, address := range floating.Addresses {
		s.placements[address] = floating.Placement
	}
	s.floating = append(s.floating, floating)
}

// claimVIPs returns the VIPs that any host gives a router, unless an earlier router has them.
func (s *site) claimVIPs(r router) []netip.Addr {
	var addresses []netip.Addr
	for _, in := range r {
		for _, v := range in.vips {
			if owner := s.ownerOf(v.prefix.Addr()); owner != nil && s.hasGateways {
				v.lose("it is the own address of gateway %q, so it will not fail over, and its virtual servers get no pool", owner.Name).
					Fix("to keep it as a VIP, give the host another address, and name that one in --gateway")
				continue
			}
			if _, taken := s.placements[v.prefix.Addr()]; taken {
				v.lose("an instance with another VRID has this address, and keeps it")
				continue
			}
			addresses = append(addresses, v.prefix.Addr())
			if s.hasGateways {
				in.host.reportPrefix(v)
			}
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
}

func (h *host) reportPrefix(v vip) {
	switch {
	case v.prefix.IsSingleIP():
	case v.prefix.Contains(h.Address) || v.prefix.Contains(h.Address6):
		v.ignore("the prefix length; the gateway's own address gives it that route")
	default:
		v.lose("a VIP is held alone, and brings no route to %s", v.prefix.Masked()).Fix("make sure that the gateway has that route")
	}
}

func (s *site) placeRouter(r router, addresses []netip.Addr) draft.Placement {
	// Only a host that outranks the master can preempt, so the highest one's setting counts.
	leader := slices.MaxFunc(r, func(a, b *instance) int { return cmp.Compare(a.priority, b.priority) })
	settings, peers := s.settingsOf(leader)
	var hosts []*host
	for _, in := range r {
		own, _ := s.settingsOf(in)
		own.preempt = settings.preempt
		if own != settings || in.syncGroup != leader.syncGroup || len(in.vips) != len(leader.vips) {
			s.report.Losef(in.at, "this instance's settings or VIPs differ from host to host").
				Note(leader.at, "the settings of this one are kept, with the VIPs of both")
		}
		hosts = append(hosts, in.host)
		staysMaster := func(other *instance) bool {
			return other != in && (other.priority == in.priority || (other.priority > in.priority && !other.preempt))
		}
		if in.startsAsMaster != nil && slices.ContainsFunc(r, staysMaster) {
			in.startsAsMaster.lose("only priorities elect the master, and these do not prefer this host").Fix("give it the highest priority")
		}
	}
	p := s.poolFor(settings, leader.at)
	p.addresses, p.peers = append(p.addresses, addresses...), peers
	return draft.Placement{Pool: p.name, VRID: leader.vrid, SyncGroup: s.qualified(leader.syncGroup), GatewaySelector: s.selector(slices.Compact(hosts)), Accept: leader.accepts}
}

func (s *site) settingsOf(in *instance) (poolSettings, []netip.Addr) {
	peers := slices.DeleteFunc(slices.Clone(in.peers), func(peer netip.Addr) bool { return s.ownerOf(peer) != nil })
	settings := poolSettings{adverts: in.adverts, foreignPeers: draft.AddressList(peers)}
	if device := in.vips[0].device; device != in.link {
		settings.link, settings.device = in.link, device
	} else if in.link != in.host.link() {
		settings.link, settings.device = in.link, in.link
	}
	return settings, peers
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
				p := s.poolFor(poolSettings{static: true, device: v.device}, v.at)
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
	// keepalived lets each interface use every VRID.
	if p.link != "" && p.link != s.hosts[0].link() {
		fields = append(fields, draft.Text("segment", draft.Name(s.Cluster+"-"+p.link)))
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
	return draft.Object(p.name, p.at, append(fields, draft.Section("vrrp",
		draft.Number("version", p.version, 3), draft.Duration("interval", p.interval, time.Second), draft.Flag("preempt", p.preempt, true),
		draft.Flag("unicast", p.unicast, false), draft.Texts("peers", peers), draft.Text("interface", p.link, p.device), draft.Text("passwordFile", passwordFile),
	))...)
}
