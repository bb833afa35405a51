package vrrp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// channel is where a socket listens.
type channel struct {
	link   string
	family topology.Family
}

// anyLink is the channel for unicast adverts, which may arrive on any interface.
func anyLink(family topology.Family) channel { return channel{family: family} }

type routerID struct {
	channel
	vrid uint8
	// clash is above zero for a router that wants the place of another.
	clash int
}

// spec is a Router as it stands on this host: its interfaces are named, Source
// is the one in use, VIPs are sorted, and Peers are those to send to.
type spec struct {
	Router
	// auth is sent, and otherAuths are accepted too.
	auth       authentication
	otherAuths []authentication
	// isRouted sends adverts by the routing table, since the interface may not lead to the peers.
	isRouted bool
	// obstacle says why the router cannot run.
	obstacle string
	// knowsMembers is true if every member's adverts come from one of Members.
	knowsMembers bool
}

func (s spec) channel() channel { return channel{s.Interface, s.Family} }

func (s spec) hasVIP(ip netip.Addr) bool {
	_, found := slices.BinarySearchFunc(s.VIPs, ip, func(vip render.Address, ip netip.Addr) int { return vip.IP.Compare(ip) })
	return found
}

func (s spec) sharesVIPWith(other spec) bool {
	return slices.ContainsFunc(other.VIPs, func(vip render.Address) bool { return s.hasVIP(vip.IP) })
}

// resolver turns routers into specs.
type resolver struct {
	// homes remembers the interface of each gateway address, so that a router
	// keeps its identity while that address is away.
	homes map[netip.Addr]string
}

func (v *resolver) resolve(routers []Router, h host) []spec {
	homes, vips := map[netip.Addr]string{}, map[netip.Addr]bool{}
	for _, r := range routers {
		if _, known := homes[r.Address]; !known {
			homes[r.Address] = cmp.Or(h.holderOf(r.Address), v.homes[r.Address])
		}
		for _, vip := range r.VIPs {
			vips[vip.IP] = true
		}
	}
	v.homes = homes
	own := withoutVIPs(h, vips)
	specs := make([]spec, len(routers))
	for i, r := range routers {
		specs[i] = resolveRouter(r, homes[r.Address], own)
	}
	return specs
}

// withoutVIPs leaves the addresses that are the host's own, and fit to send from.
func withoutVIPs(h host, vips map[netip.Addr]bool) host {
	own := make(host, len(h))
	for name, l := range h {
		trimmed := *l
		trimmed.addresses = slices.DeleteFunc(slices.Clone(l.addresses), func(a linkAddress) bool {
			return a.tentative || a.prefix.IsSingleIP() && vips[a.prefix.Addr()]
		})
		own[name] = &trimmed
	}
	return own
}

func resolveRouter(r Router, home string, h host) spec {
	if !r.Address.IsValid() {
		home = r.Interface
	}
	s := spec{Router: r}
	s.Interface = cmp.Or(r.Interface, home)
	s.VIPs = make([]render.Address, len(r.VIPs))
	for i, vip := range r.VIPs {
		s.VIPs[i] = render.Address{IP: vip.IP, Interface: cmp.Or(vip.Interface, home)}
	}
	slices.SortFunc(s.VIPs, func(a, b render.Address) int {
		return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Interface, b.Interface))
	})
	s.VIPs = slices.Compact(s.VIPs)
	s.obstacle = s.findObstacle(h)

	l := h[s.Interface]
	if l == nil {
		l = &link{}
	}
	var needed string
	s.Source, needed = s.chooseSource(l)
	if r.Unicast && h.holderOf(r.Source) != "" && !r.Source.IsLinkLocalUnicast() {
		s.Source, s.isRouted = r.Source, !l.holds(r.Source) || !all(s.ofFamily(r.Peers), l.reaches)
	}
	if !s.Source.IsValid() && s.obstacle == "" {
		s.obstacle = fmt.Sprintf("interface %q has no %s address to send adverts from", s.Interface, needed)
	}
	s.Peers = slices.DeleteFunc(s.ofFamily(r.Peers), func(peer netip.Addr) bool { return peer == r.Source || peer == r.Address || l.holds(peer) })
	s.Members = s.ofFamily(r.Members)
	s.knowsMembers = len(s.Members) > 0 && !s.Source.IsLinkLocalUnicast() && all(s.Members, l.reaches)
	return s
}

func (s spec) ofFamily(addresses []netip.Addr) []netip.Addr {
	var kept []netip.Addr
	for _, address := range addresses {
		if address.IsValid() && topology.FamilyOf(address) == s.Family && !slices.Contains(kept, address) {
			kept = append(kept, address)
		}
	}
	return kept
}

func (s spec) findObstacle(h host) string {
	names := []string{s.Interface}
	for _, vip := range s.VIPs {
		names = append(names, vip.Interface)
	}
	if slices.Contains(names, "") {
		return fmt.Sprintf(`no interface holds %s: correct the gateway's "address", or set its "interface"`, s.Address)
	}
	for i, name := range append(names, s.Track...) {
		kind := "interface"
		if i >= len(names) {
			kind = "tracked interface"
		}
		if l := h[name]; l == nil {
			return fmt.Sprintf("%s %q does not exist", kind, name)
		} else if !l.up && name != s.Virtual {
			return fmt.Sprintf("%s %q is down", kind, name)
		}
	}
	return ""
}

// chooseSource returns the source of adverts, and the kind of address it has to be.
func (s spec) chooseSource(l *link) (netip.Addr, string) {
	var linkLocal, others []netip.Addr
	for _, address := range l.addresses {
		switch ip := address.prefix.Addr(); {
		case topology.FamilyOf(ip) != s.Family:
		case ip.IsLinkLocalUnicast():
			linkLocal = append(linkLocal, ip)
		default:
			others = append(others, ip)
		}
	}
	candidates, kind := slices.Concat(others, linkLocal), string(s.Family)
	if s.Family == topology.IPv6 && !s.Unicast {
		candidates, kind = linkLocal, "link-local ipv6"
	}
	for _, wanted := range []netip.Addr{s.Source, s.Address} {
		if slices.Contains(candidates, wanted) {
			return wanted, kind
		}
	}
	return cmp.Or(candidates...), kind
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
