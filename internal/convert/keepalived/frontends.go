package keepalived

import (
	"math"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// maxGroup is the most frontends that one virtual_server_group may hold.
const maxGroup = 1 << 16

// serverGroup holds frontends that still lack their protocol, and marks that may lack their family.
type serverGroup struct {
	*statement
	frontends []render.Frontend
	used      bool
}

func readGroup(s *statement) *serverGroup {
	group := &serverGroup{statement: s}
	for _, entry := range s.all() {
		if entry.keyword() == "fwmark" {
			if mark, ok := readMark(entry, 1); ok {
				group.frontends = append(group.frontends, render.Frontend{Mark: mark, Family: families[entry.word(2)]})
			}
			continue
		}
		span := parseRange(entry.word(0))
		if !span.IsValid() {
			entry.refuseAddress(entry.word(0))
			continue
		}
		port, _ := entry.port(1)
		for address := span.From(); span.Contains(address); address = address.Next() {
			if len(group.frontends) == maxGroup {
				s.report.Errorf(entry.at, "the group holds more than %d addresses", maxGroup).Fix("mark the traffic in the firewall, and use a fwmark")
				return &serverGroup{statement: s}
			}
			group.frontends = append(group.frontends, frontendAt(netip.AddrPortFrom(address, port)))
		}
	}
	return group
}

var families = map[string]topology.Family{"inet": topology.IPv4, "inet6": topology.IPv6}

func frontendAt(address netip.AddrPort) render.Frontend {
	return render.Frontend{Family: topology.FamilyOf(address.Addr()), Address: address}
}

func readMark(s *statement, i int) (uint32, bool) {
	mark, err := strconv.ParseUint(s.word(i), 10, 32)
	if err != nil || mark == 0 {
		s.report.Errorf(s.at, "%s is not a firewall mark", draft.Quote(s.word(i))).Fix("use a decimal number from 1 to %d", uint32(math.MaxUint32))
	}
	return uint32(mark), err == nil && mark != 0
}

// parseRange reads an address, a prefix, FIRST-LAST, or FIRST with the last part of LAST.
func parseRange(text string) netipx.IPRange {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return netipx.RangeOfPrefix(prefix.Masked())
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	} else if !strings.ContainsAny(last, ".:") {
		last = first[:strings.LastIndexAny(first, ".:")+1] + last
	}
	from, _ := draft.ParseAddress(first)
	to, _ := draft.ParseAddress(last)
	return netipx.IPRangeFrom(from, to)
}

// frontendsOf reads the head of a virtual_server.
func frontendsOf(s *statement, groups map[string]*serverGroup) (frontends []render.Frontend, name string) {
	switch s.word(1) {
	case "fwmark":
		if mark, ok := readMark(s, 2); ok {
			return []render.Frontend{{Mark: mark}}, ""
		}
	case "group":
		group := groups[s.word(2)]
		if group == nil {
			s.report.Errorf(s.at, "there is no virtual_server_group %s", draft.Quote(s.word(2))).Fix("correct the name, or include the file that has it")
			return nil, ""
		}
		group.used = true
		return group.frontends, s.word(2)
	default:
		if address, ok := s.endpoint(); ok {
			return []render.Frontend{frontendAt(address)}, ""
		}
	}
	return nil, ""
}
