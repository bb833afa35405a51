package keepalived

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// options reads a line of "ip route" or "ip rule", and remembers the first word that it cannot use.
type options struct {
	words   []string
	refused string
}

func (o *options) next() (word string) {
	if len(o.words) > 0 {
		word, o.words = o.words[0], o.words[1:]
	}
	return word
}

func (o *options) require(ok bool, word string) {
	if !ok && o.refused == "" {
		o.refused = draft.Quote(word)
	}
}

func (o *options) address() netip.Addr {
	word := o.next()
	if families[word] != "" {
		word = o.next()
	}
	address, ok := draft.ParseAddress(word)
	o.require(ok, word)
	return address
}

// prefix is zero for a word that means every address of whichever family.
func (o *options) prefix(word string) netip.Prefix {
	switch word {
	case "default", "all", "any":
		return netip.Prefix{}
	case "default6":
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	if address, ok := draft.ParseAddress(word); ok {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, err := netip.ParsePrefix(word)
	o.require(err == nil, word)
	return prefix.Masked()
}

func (o *options) number() uint32 {
	word := o.next()
	number, err := strconv.ParseUint(word, 10, 32)
	o.require(err == nil, word)
	return uint32(number)
}

// table knows only the names that are the same on every host.
func (o *options) table() uint32 {
	if len(o.words) > 0 {
		if i := slices.Index([]string{"default", "main", "local"}, o.words[0]); i >= 0 {
			o.next()
			return topology.MainTable - 1 + uint32(i)
		}
	}
	return cmp.Or(o.number(), topology.MainTable)
}

func everything(like netip.Addr) netip.Prefix {
	if like.Is6() {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}

func (in *instance) readRoute(s *statement) {
	route, tracked := topology.HostRoute{Table: topology.MainTable}, true
	o := options{words: s.wordsFrom(0)}
	for len(o.words) > 0 {
		switch word := o.next(); word {
		case "to", "unicast", "append":
		case "via", "gw":
			route.Via = o.address()
		case "src":
			route.Source = o.address()
		case "dev", "oif":
			route.Interface = in.baseLink(o.next())
		case "table":
			route.Table = o.table()
		case "metric", "priority", "preference":
			route.Metric = o.number()
		case "scope":
			o.require(slices.Contains([]string{"link", "global", "universe"}, o.next()), word)
		case "no_track":
			tracked = false
		default:
			route.Prefix = o.prefix(word)
		}
	}
	route.Prefix = cmp.Or(route.Prefix, everything(cmp.Or(route.Via, route.Source)))
	switch {
	case o.refused != "":
		s.lose("a host route cannot have %s, so it is left out", o.refused)
	case !route.Via.IsValid() && route.Interface == "":
		s.lose("a host route needs via or dev, so it is left out")
	default:
		in.routes = append(in.routes, part[topology.HostRoute]{statement: s, value: route})
		// keepalived gives the VIPs up while a route's interface is down.
		if tracked && route.Interface != "" {
			in.trackers = append(in.trackers, tracker{entry: s, Tracker: immediate("interface", route.Interface)})
		}
	}
}

func (in *instance) readRule(s *statement) {
	rule, family := topology.HostRule{Table: topology.MainTable}, netip.IPv4Unspecified()
	o := options{words: s.wordsFrom(0)}
	for len(o.words) > 0 {
		switch word := o.next(); word {
		case "inet", "no_track":
		case "inet6":
			family = netip.IPv6Unspecified()
		case "from":
			rule.From = o.prefix(o.next())
		case "to":
			rule.To = o.prefix(o.next())
		case "table", "lookup":
			rule.Table = o.table()
		case "preference", "priority", "order":
			rule.Priority = o.number()
			o.require(rule.Priority > 0, word+" 0")
		default:
			o.require(false, word)
		}
	}
	if o.refused != "" {
		s.lose("a host rule cannot have %s, so it is left out", o.refused)
		return
	}
	if !rule.From.IsValid() && !rule.To.IsValid() {
		rule.From = everything(family)
	}
	// keepalived counts down, so that a later rule comes first, as with "ip rule".
	if unnumbered := in.host.unnumberedRules; rule.Priority == 0 {
		rule.Priority = uint32(max(1, draft.RulePriority-unnumbered[rule.Family()]))
		unnumbered[rule.Family()]++
	}
	in.rules = append(in.rules, part[topology.HostRule]{statement: s, value: rule})
}

// addPrefixRoutes stands in for the route that the kernel adds with an address, since the agent holds a VIP alone.
func (r router) addPrefixRoutes(addresses []netip.Addr) {
	for _, in := range r {
		for _, v := range in.vips {
			route := topology.HostRoute{Prefix: v.prefix.Masked(), Interface: v.device, Source: v.prefix.Addr(), Table: topology.MainTable}
			lacksRoute := func(other *instance) bool {
				isOwn := v.prefix.Contains(other.host.Address) || v.prefix.Contains(other.host.Address6)
				return !isOwn || other.deviceOf(route.Source) != other.link
			}
			// Of an instance's addresses in one prefix, only the first brings a route.
			first := r[0].vips[max(0, slices.IndexFunc(r[0].vips, v.sharesPrefix(r[0].deviceOf(route.Source))))]
			switch {
			case v.prefix.IsSingleIP() || !slices.Contains(addresses, route.Source):
			case route.Source.IsLinkLocalUnicast() && route.Source.Is6(), !slices.ContainsFunc(r, lacksRoute):
				v.report.Ignoref(v.at, "%s: the prefix length; the gateway's own address gives it that route", v.prefix)
			case first.prefix.Masked() != route.Prefix || first.prefix.Addr() == route.Source:
				in.routes = append(in.routes, part[topology.HostRoute]{statement: v.statement, value: route})
			}
		}
	}
}

func (v vip) sharesPrefix(device string) func(vip) bool {
	return func(other vip) bool { return other.prefix.Masked() == v.prefix.Masked() && other.device == device }
}
