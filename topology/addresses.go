package topology

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode"

	"go4.org/netipx"
)

// maxPinnedVIPs is the most addresses that one service's vip may expand to.
const maxPinnedVIPs = 4096

// listUse is the field that an address list stands in, which decides what its
// prefixes and half-open ranges mean.
type listUse uint8

const (
	poolAddresses listUse = iota
	poolExclusions
	pinnedVIPs
)

// unusable holds the addresses that no host can have.
var unusable = []netipx.IPRange{
	netipx.MustParseIPRange("0.0.0.0-0.0.0.0"),
	netipx.MustParseIPRange("224.0.0.0-239.255.255.255"),
	netipx.MustParseIPRange("255.255.255.255-255.255.255.255"),
	netipx.MustParseIPRange("::-::"),
	netipx.RangeOfPrefix(netip.MustParsePrefix("::ffff:0:0/96")),
	netipx.RangeOfPrefix(netip.MustParsePrefix("ff00::/8")),
}

// parseAddressList reads comma-separated addresses, prefixes and ranges, and
// returns them in the order written.
func parseAddressList(text string, use listUse) ([]netipx.IPRange, []*problem) {
	items := strings.Split(text, ",")
	if last := len(items) - 1; last > 0 && strings.TrimSpace(items[last]) == "" {
		items = items[:last]
	}
	var ranges []netipx.IPRange
	var problems []*problem
	for _, item := range items {
		span, p := parseListItem(strings.TrimSpace(item), use)
		if p == nil && use != poolExclusions {
			p = refuseUnusable(span, strings.TrimSpace(item))
		}
		if p != nil {
			problems = append(problems, p)
			continue
		}
		ranges = append(ranges, span)
	}
	return ranges, problems
}

func parseListItem(item string, use listUse) (netipx.IPRange, *problem) {
	switch {
	case item == "":
		return netipx.IPRange{}, problemf("the list has an empty entry").
			fix(`write addresses, prefixes or ranges with one comma between them, as in "192.0.2.1, 192.0.2.8..192.0.2.15"`)
	case len(unseparated(item)) > 1:
		entries := unseparated(item)
		return netipx.IPRange{}, problemf("%s and %s have no comma between them", quote(entries[0]), quote(entries[1])).
			fix("put commas between the entries: a space, a semicolon or a new line does not separate them")
	case strings.Contains(item, "/"):
		return parsePrefixItem(item, use)
	case strings.Contains(item, ".."):
		return parseRange(item, "..")
	case strings.Contains(item, "-"):
		return parseHalfOpenRange(item, use)
	default:
		address, p := parseAddress(item)
		return netipx.IPRangeFrom(address, address), p
	}
}

var spacedRange = regexp.MustCompile(`\s*(-|\.\.|/)\s*`)

// unseparated takes an item apart that was meant as several.
func unseparated(item string) []string {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || r == ';' }
	if !strings.ContainsFunc(item, isBreak) {
		return nil
	}
	return strings.FieldsFunc(spacedRange.ReplaceAllString(item, "$1"), isBreak)
}

func parsePrefixItem(item string, use listUse) (netipx.IPRange, *problem) {
	prefix, p := parsePrefix(item)
	if p != nil {
		return netipx.IPRange{}, p
	}
	span := netipx.RangeOfPrefix(prefix)
	if use == poolAddresses && prefix.Addr().Is4() && prefix.Bits() < 31 {
		span = netipx.IPRangeFrom(span.From().Next(), span.To().Prev())
	}
	return span, nil
}

func parseHalfOpenRange(item string, use listUse) (netipx.IPRange, *problem) {
	span, p := parseRange(item, "-")
	switch {
	case p != nil:
		return span, p
	case use == poolExclusions:
		return span, problemf("%s would leave its last address in the pool", quote(item)).
			fix(`write "%s..%s", which excludes both ends`, span.From(), span.To())
	case span.From() == span.To():
		return span, problemf("range %s is empty, because a-b excludes b", quote(item)).fix(`write "%s"`, span.From())
	}
	return netipx.IPRangeFrom(span.From(), span.To().Prev()), nil
}

func parseRange(item, separator string) (netipx.IPRange, *problem) {
	var ends [2]netip.Addr
	left, right, _ := strings.Cut(item, separator)
	for i, text := range []string{strings.TrimSpace(left), strings.TrimSpace(right)} {
		var p *problem
		if ends[i], p = parseAddress(text); p != nil {
			return netipx.IPRange{}, problemf("range %s is malformed: %s", quote(item), p.message).
				fix(`write both ends in full, as in "192.0.2.10%s192.0.2.20"`, separator)
		}
	}
	switch from, to := ends[0], ends[1]; {
	case from.Is4() != to.Is4():
		return netipx.IPRange{}, problemf("range %s mixes IPv4 and IPv6", quote(item)).fix("write one range for each family")
	case to.Less(from):
		return netipx.IPRange{}, problemf("range %s is reversed", quote(item)).fix(`write "%s%s%s"`, to, separator, from)
	default:
		return netipx.IPRangeFrom(from, to), nil
	}
}

func parsePrefix(text string) (netip.Prefix, *problem) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		p := problemf("%s is not a CIDR prefix", quote(text))
		if address, err := netip.ParseAddr(text); err == nil {
			return prefix, p.fix(`write "%s/%d" for this one address`, address, address.BitLen())
		}
		return prefix, p.fix(`write one such as "192.0.2.0/24" or "2001:db8::/64"`)
	}
	if prefix != prefix.Masked() {
		return prefix, problemf("prefix %s has host bits set", quote(text)).
			fix(`write "%s" for the network, or "%s" for the one address`, prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

func parseAddress(text string) (netip.Addr, *problem) {
	address, err := netip.ParseAddr(text)
	if err == nil && address.Zone() == "" && !address.Is4In6() {
		return address, nil
	}
	p := problemf("%s is not an IP address", quote(text))
	trimmed := strings.Trim(text, " \t\r\n[]")
	if address, err := netip.ParseAddr(trimmed); err == nil {
		return netip.Addr{}, p.fix(`write "%s"`, address.WithZone("").Unmap())
	}
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return netip.Addr{}, p.fix(`write "%s", and give the port in a field of its own`, withPort.Addr())
	}
	if prefix, err := netip.ParsePrefix(trimmed); err == nil {
		return netip.Addr{}, p.fix(`write "%s", without the prefix length`, prefix.Addr())
	}
	if len(strings.Fields(strings.ReplaceAll(text, ";", " "))) > 1 {
		return netip.Addr{}, p.fix("where a field takes several addresses, put commas between them")
	}
	return netip.Addr{}, p.fix(`write one such as "192.0.2.1" or "2001:db8::1", with no leading zeros; host names are not resolved`)
}

func refuseUnusable(span netipx.IPRange, text string) *problem {
	if span.From() == span.To() && span.From().IsGlobalUnicast() {
		return nil
	}
	for _, reserved := range unusable {
		if span.Overlaps(reserved) {
			return problemf("%s is, or includes, an unspecified, multicast or broadcast address", quote(text)).
				fix("use unicast addresses only")
		}
	}
	return nil
}

func setOf(ranges []netipx.IPRange) *netipx.IPSetBuilder {
	var builder netipx.IPSetBuilder
	for _, span := range ranges {
		builder.AddRange(span)
	}
	return &builder
}

func finish(builder *netipx.IPSetBuilder) *netipx.IPSet {
	// The builder fails only for an invalid range, and ours are parsed.
	set, _ := builder.IPSet()
	return set
}

// expand lists the distinct addresses of the ranges in order, unless there are
// more than maxPinnedVIPs.
func expand(ranges []netipx.IPRange) ([]netip.Addr, bool) {
	var addresses []netip.Addr
	for _, span := range finish(setOf(ranges)).Ranges() {
		for address := span.From(); span.Contains(address); address = address.Next() {
			if len(addresses) == maxPinnedVIPs {
				return nil, false
			}
			addresses = append(addresses, address)
		}
	}
	return addresses, true
}
