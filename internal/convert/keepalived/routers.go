package keepalived

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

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
			s.addFloating(floating)
		} else if len(floating.Addresses) > 0 {
			floating.Placement.Router = names.Take(floating.Name)
			s.placeRouter(r, floating)
		}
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
		}
	}
	return slices.Compact(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
}

func (s *site) placeRouter(r router, whole draft.Floating) {
	// The first VIP that adverts list decides the pool's interface.
	addresses := slices.Clone(whole.Addresses)
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return cmp.Compare(r.rank(a), r.rank(b)) })
	leader := s.leaderOf(r)
	settings, peers := s.settingsOf(leader)
	used, devices, ownNames := s.linksOf(r, addresses[0])
	settings.links = used
	known := len(s.pools)
	p := s.poolFor(settings, leader.at)
	p.addresses, p.peers = append(p.addresses, addresses...), peers
	var hosts []*host
	priorities := map[string]uint8{}
	for _, in := range r {
		h := in.host
		if len(s.pools) > known && !slices.Contains(hosts, h) {
			h.interfaces = append(h.interfaces, draft.Text(p.name, ownNames[h]))
		}
		if in.priority != h.instances[0].priority {
			priorities[h.Name] = in.priority
		}
		hosts = append(hosts, h)
	}
	where := draft.Placement{
		Pool: p.name, VRID: leader.vrid, Router: whole.Placement.Router, SyncGroup: s.qualified(leader.syncGroup),
		GatewaySelector: s.selector(slices.Compact(hosts)), Accept: leader.accepts,
	}
	parts := r.split(whole, addresses, where, devices)
	r.addPrefixRoutes(addresses)
	if parts[0].Placement.Interface != "" {
		devices = slices.Repeat([]string{parts[0].Placement.Interface}, len(r))
	}
	parts[0].Priorities, parts[0].Attachments = priorities, r.attachments(devices)
	for _, floating := range parts {
		s.addFloating(floating)
	}
}

// rank is the place of an address in the first host's instance, where the unlisted ones come last.
func (r router) rank(address netip.Addr) int {
	if i := slices.IndexFunc(r[0].vips, func(v vip) bool { return v.prefix.Addr() == address }); i >= 0 {
		return i
	}
	return len(r[0].vips)
}

// split puts together the VIPs that one service can hold.
func (r router) split(whole draft.Floating, addresses []netip.Addr, where draft.Placement, devices []string) (parts []draft.Floating) {
	for _, address := range addresses {
		where.Interface = r.ownInterface(address, devices)
		where.Unlisted = slices.ContainsFunc(r, func(in *instance) bool { return slices.Contains(in.unlisted(), address) })
		i := slices.IndexFunc(parts, func(f draft.Floating) bool { return f.Placement == where })
		if i < 0 {
			name := whole.Name
			if len(parts) > 0 && where.Unlisted {
				name += "-unlisted"
			} else if len(parts) > 0 && where.Interface != "" {
				name += "-" + where.Interface
			}
			i, parts = len(parts), append(parts, draft.Floating{At: whole.At, Name: name, Placement: where})
		}
		parts[i].Addresses = append(parts[i].Addresses, address)
	}
	return parts
}

func (in *instance) unlisted() (addresses []netip.Addr) {
	for _, v := range in.vips {
		if v.unlisted {
			addresses = append(addresses, v.prefix.Addr())
		}
	}
	return addresses
}

// leaderOf returns the instance whose settings count, and reports where the others differ.
func (s *site) leaderOf(r router) *instance {
	leader := slices.MaxFunc(r, func(a, b *instance) int { return cmp.Compare(a.priority, b.priority) })
	settings, _ := s.settingsOf(leader)
	hasWeights := slices.ContainsFunc(r, func(in *instance) bool {
		return slices.ContainsFunc(in.trackers, func(t tracker) bool { return t.Weight != 0 })
	})
	for _, in := range r {
		own, _ := s.settingsOf(in)
		// Only a host that outranks the master can preempt, and without weights that is the highest.
		if !hasWeights {
			own.preemption = settings.preemption
		}
		if own != settings || in.syncGroup != leader.syncGroup || len(in.vips) != len(leader.vips) || len(in.unlisted()) != len(leader.unlisted()) {
			s.report.Losef(in.at, "this instance's settings or VIPs differ from host to host").
				Note(leader.at, "the settings of this one are kept, with the VIPs of both")
		}
		staysMaster := func(other *instance) bool {
			return other != in && (other.priority == in.priority || (other.priority > in.priority && !other.preempt))
		}
		if in.startsAsMaster != nil && slices.ContainsFunc(r, staysMaster) {
			in.startsAsMaster.lose("only priorities elect the master, and these do not prefer this host").Fix("give it the highest priority")
		}
	}
	return leader
}
