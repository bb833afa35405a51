package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// instance is a vrrp_instance as one host has it.
type instance struct {
	*statement
	host *host
	adverts
	vrid, priority uint8
	// link carries the adverts.
	link      string
	source    netip.Addr
	peers     []netip.Addr
	vips      []vip
	syncGroup string
	// virtualLink is keepalived's interface for the virtual MAC address.
	virtualLink string
	trackers    []tracker
	hooks       []hook
	routes      []part[topology.HostRoute]
	rules       []part[topology.HostRule]
	// accepts says that the host's own programs answer on the VIPs.
	accepts bool
	// startsAsMaster is its "state MASTER", if it has one.
	startsAsMaster *statement
}

type vip struct {
	*statement
	prefix   netip.Prefix
	device   string
	unlisted bool
}

func (h *host) readInstances() {
	g := h.readGlobals()
	h.unnumberedRules = map[topology.Family]int{}
	byName := map[string]*instance{}
	for _, s := range h.root.blocks("vrrp_instance") {
		if byName[s.word(1)] != nil {
			s.lose("an earlier instance has this name, so keepalived leaves it out too")
		} else if in := h.readInstance(s, g); in != nil {
			byName[s.word(1)], h.instances = in, append(h.instances, in)
		}
	}
	h.readElections(byName)
	for _, entry := range h.root.entries("static_ipaddress") {
		if address, ok := readVIP(entry, g.link); ok {
			h.static = append(h.static, address)
		}
	}
}

func (h *host) readInstance(s *statement, g globals) *instance {
	in := &instance{statement: s, host: h, link: s.last("interface").word(1), priority: readPriority(s.last("priority"))}
	setting := s.last("virtual_router_id")
	vrid, err := strconv.ParseUint(setting.word(1), 10, 8)
	in.vrid = uint8(vrid)
	if err != nil || vrid == 0 {
		s.report.Errorf(cmp.Or(setting, s).at, "vrrp_instance %s has no valid virtual_router_id", draft.Quote(s.word(1))).Fix("use a number from 1 to 255")
	}
	if source := s.last("unicast_src_ip", "mcast_src_ip"); source != nil {
		in.source, _ = source.address(1)
	}
	for _, entry := range s.entries("unicast_peer") {
		if peer, ok := entry.address(0); ok {
			in.peers = append(in.peers, peer)
		}
		if len(entry.words) > 1 {
			entry.lose("a peer has no options")
		}
	}
	in.readVirtualMAC()
	h.syncInterface = cmp.Or(h.syncInterface, s.last("lvs_sync_daemon_interface").word(1))
	in.readVIPs(cmp.Or(in.link, g.link))
	if len(in.vips) == 0 {
		s.lose("a virtual router needs a VIP")
		return nil
	}
	// A unicast instance needs no interface, and the agent hears its peers on any.
	in.link = cmp.Or(in.link, in.vips[0].device)
	in.readAdverts(g)
	in.hooks = readHooks(s, "INSTANCE", "on")
	for _, entry := range s.entries("virtual_routes") {
		in.readRoute(entry)
	}
	for _, entry := range s.entries("virtual_rules") {
		in.readRule(entry)
	}
	if in.vrid == 0 {
		return nil
	}
	return in
}

func readPriority(s *statement) uint8 {
	const owner = 255
	priority := s.number(100, 1, owner)
	if priority == owner {
		s.lose("255 is for the owner of an address, so 254 stands in")
	}
	return uint8(min(priority, owner-1))
}

func (in *instance) readVIPs(device string) {
	for _, keyword := range []string{"virtual_ipaddress", "virtual_ipaddress_excluded"} {
		for _, entry := range in.entries(keyword) {
			if v, ok := readVIP(entry, device); ok {
				v.device = in.baseLink(v.device)
				in.addVIP(v, keyword != "virtual_ipaddress")
			}
		}
	}
}

func (in *instance) addVIP(v vip, excluded bool) {
	address := v.prefix.Addr()
	switch {
	case address.String() == fmt.Sprintf("fe80::200:5eff:fe00:%x", 0x200+int(in.vrid)):
		// The agent advertises this link-local address by itself.
		return
	case slices.ContainsFunc(in.vips, func(other vip) bool { return other.prefix.Addr() == address }):
		v.ignore("the instance has this address already")
		return
	case len(in.vips) == 0:
		v.unlisted = excluded
	case address.Is4() != in.vips[0].prefix.Addr().Is4() && !excluded:
		v.lose("it is not of the instance's family, so keepalived leaves it out too")
		return
	case address.Is4() != in.vips[0].prefix.Addr().Is4():
		v.lose("an address of the other family gets a virtual router of its own, with the same VRID")
	default:
		v.unlisted = excluded
	}
	in.vips = append(in.vips, v)
}

func readVIP(s *statement, device string) (vip, bool) {
	address, ok := s.address(0)
	v := vip{statement: s, prefix: netip.PrefixFrom(address, address.BitLen()), device: device}
	if prefix, err := netip.ParsePrefix(s.word(0)); err == nil {
		v.prefix = prefix
	} else if ok && strings.Contains(s.word(0), "/") {
		s.lose("the prefix length is not valid")
	}
	for i := 1; ok && i < len(s.words); i += 2 {
		switch option := s.wordsFrom(i)[0]; option {
		case "dev":
			v.device = cmp.Or(s.word(i+1), device)
		case "noprefixroute":
			v.prefix = netip.PrefixFrom(address, address.BitLen())
			i--
		case "label", "brd", "broadcast", "scope":
			s.report.Ignoref(s.at, "%s: the agent sets none on a VIP", option)
		default:
			s.lose("a VIP has no option %s", draft.Quote(option))
			return v, true
		}
	}
	return v, ok
}
