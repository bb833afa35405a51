package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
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
	track     []string
	syncGroup string
	// accepts says that the host's own programs answer on the VIPs.
	accepts bool
	// startsAsMaster is its "state MASTER", if it has one.
	startsAsMaster *statement
}

// adverts is what the routers of one pool have in common.
type adverts struct {
	version  uint8
	interval time.Duration
	preempt  bool
	unicast  bool
	password string
}

type vip struct {
	*statement
	prefix netip.Prefix
	device string
}

// globals is the part of global_defs that instances inherit.
type globals struct {
	version int64
	strict  bool
	link    string
}

func readGlobals(root *statement) globals {
	g := globals{version: 2, link: "eth0"}
	for _, s := range root.blocks("global_defs") {
		g.version = s.last("vrrp_version").number(g.version, 2, 3)
		g.link = cmp.Or(s.last("default_interface").word(1), g.link)
		g.strict = readStrictness(s.last("vrrp_strict"), g.strict)
	}
	return g
}

const dropsAll = "the agent closes only a VIP that has virtual servers, and not to those or to ICMP"

func readStrictness(s *statement, preset bool) bool {
	strict := s.isOn(preset)
	if s != nil && strict {
		s.lose("%s", dropsAll)
	}
	return strict
}

func (h *host) readInstances() {
	g := readGlobals(h.root)
	for _, s := range h.root.blocks("global_defs") {
		h.readSyncDaemon(s.last("lvs_sync_daemon"))
	}
	byName := map[string]*instance{}
	for _, s := range h.root.blocks("vrrp_instance") {
		if byName[s.word(1)] != nil {
			s.lose("an earlier instance has this name, so keepalived leaves it out too")
		} else if in := readInstance(s, g); in != nil {
			in.host, byName[s.word(1)], h.instances = h, in, append(h.instances, in)
		}
	}
	for _, s := range h.root.blocks("vrrp_sync_group") {
		track := readTrack(s)
		for _, entry := range s.entries("group") {
			for _, name := range entry.wordsFrom(0) {
				if in := byName[name]; in != nil && in.syncGroup == "" {
					in.syncGroup, in.track = draft.Name(s.word(1)), append(in.track, track...)
				} else {
					entry.ignore("there is no instance %s, or another group has it", draft.Quote(name))
				}
			}
		}
	}
	for _, entry := range h.root.entries("static_ipaddress") {
		if address, ok := readVIP(entry, g.link); ok {
			h.static = append(h.static, address)
		}
	}
}

func (h *host) readSyncDaemon(s *statement) {
	if s == nil {
		return
	}
	h.syncInterface = s.word(1)
	if len(s.wordsFrom(2)) > 0 {
		s.report.Ignoref(s.at, "lvs_sync_daemon: all but its interface; the agent syncs both ways, with an ID of its own")
	}
}

func readInstance(s *statement, g globals) *instance {
	in := &instance{statement: s, link: s.last("interface").word(1), track: readTrack(s), priority: readPriority(s.last("priority"))}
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
	in.readVIPs()
	if len(in.vips) == 0 {
		s.lose("a virtual router needs a VIP")
		return nil
	}
	in.readAdverts(g)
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

func (in *instance) readAdverts(g globals) {
	in.unicast = len(in.peers) > 0
	in.version = uint8(in.last("version").number(g.version, 2, 3))
	if in.vips[0].prefix.Addr().Is6() {
		in.version = 3
	}
	step, maxInterval := time.Second, 255*time.Second
	if in.version == 3 {
		step, maxInterval = 10*time.Millisecond, 40950*time.Millisecond
	}
	setting := in.last("advert_int")
	written := setting.timer(time.Second)
	if in.interval = min(max(written.Round(step), step), maxInterval); in.interval != written {
		setting.lose("version %d cannot carry %s, so %s stands in", in.version, written, in.interval)
	}

	preemption := in.last("preempt", "nopreempt")
	in.preempt = preemption.keyword() != "nopreempt"
	if i := slices.IndexFunc(in.block, func(s *statement) bool { return s.keyword() == "state" && s.word(1) == "MASTER" }); i >= 0 {
		in.startsAsMaster = in.block[i]
	}
	if !in.preempt && in.startsAsMaster != nil {
		in.preempt = true
		preemption.ignore("it has no effect with state MASTER, in keepalived too")
	}
	strict := readStrictness(in.last("strict_mode"), g.strict)
	acceptance := in.last("accept", "no_accept")
	if acceptance.keyword() == "no_accept" {
		acceptance.lose("%s", dropsAll)
	}
	in.accepts = acceptance.keyword() == "accept" || (acceptance == nil && !strict)
	for _, s := range in.blocks("authentication") {
		in.readPassword(s, strict)
	}
}

func (in *instance) readPassword(s *statement, strict bool) {
	const significant = 8
	switch kind, password := s.last("auth_type").word(1), s.last("auth_pass").word(1); {
	case strict || in.version == 3:
		s.ignore("keepalived uses none in version 3 or in strict mode")
	case kind == "AH":
		s.lose("there is no IPsec AH, so keepalived and the agent will not hear each other")
	case kind != "PASS" || password == "":
		s.ignore("without auth_type PASS and an auth_pass, keepalived uses none")
	default:
		in.password = password[:min(len(password), significant)]
	}
}

func (in *instance) readVIPs() {
	for _, keyword := range []string{"virtual_ipaddress", "virtual_ipaddress_excluded"} {
		for _, entry := range in.entries(keyword) {
			if v, ok := readVIP(entry, in.link); ok {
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
	case address.Is4() != in.vips[0].prefix.Addr().Is4() && !excluded:
		v.lose("it is not of the instance's family, so keepalived leaves it out too")
		return
	case address.Is4() != in.vips[0].prefix.Addr().Is4():
		v.lose("an address of the other family gets a virtual router of its own, with the same VRID")
	case excluded:
		v.lose("the agent advertises it, and keepalived ignores an advert whose addresses differ from its own").
			Fix("while both run, list it under virtual_ipaddress")
	case v.device != in.vips[0].device:
		v.lose("the VIPs of a virtual router share one interface, so %s holds this one", draft.Quote(in.vips[0].device))
	}
	in.vips = append(in.vips, v)
}

func readVIP(s *statement, device string) (vip, bool) {
	address, ok := s.address(0)
	v := vip{s, netip.PrefixFrom(address, address.BitLen()), device}
	if prefix, err := netip.ParsePrefix(s.word(0)); err == nil {
		v.prefix = prefix
	} else if ok && strings.Contains(s.word(0), "/") {
		s.lose("the prefix length is not valid")
	}
	for i := 1; ok && i < len(s.words); i += 2 {
		switch option := s.wordsFrom(i)[0]; option {
		case "dev":
			v.device = cmp.Or(s.word(i+1), device)
		case "label", "brd", "broadcast", "scope":
			s.report.Ignoref(s.at, "%s: the agent sets none on a VIP", option)
		default:
			s.lose("a VIP has no option %s", draft.Quote(option))
			return v, true
		}
	}
	return v, ok
}

func readTrack(s *statement) []string {
	var links []string
	for _, entry := range s.entries("track_interface") {
		if len(entry.words) > 1 && strings.Join(entry.wordsFrom(1), " ") != "weight 0" {
			entry.lose("an interface cannot change the priority, so it is not tracked")
		} else {
			links = append(links, entry.keyword())
		}
	}
	return links
}
