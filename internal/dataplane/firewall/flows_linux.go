package firewall

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// ForgetFlows makes conntrack forget some UDP flows of the current namespace. It
// decides a flow's NAT at the first datagram, and a steady sender never starts anew.
func ForgetFlows(isStale func(Flow) bool) (forgotten uint, err error) {
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		count, failure := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, flowFilter(isStale))
		forgotten += count
		// A flow may end between the listing and its deletion.
		if !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, failure)
		}
	}
	return forgotten, err
}

type flowFilter func(Flow) bool

func (isStale flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	asked, answered := flow.Forward, flow.Reverse
	destination, _ := netipx.FromStdIP(asked.DstIP)
	return asked.Protocol == unix.IPPROTO_UDP && isStale(Flow{
		Destination: netip.AddrPortFrom(destination, asked.DstPort),
		Translated:  !answered.SrcIP.Equal(asked.DstIP) || answered.SrcPort != asked.DstPort,
		Masqueraded: !answered.DstIP.Equal(asked.SrcIP),
	})
}
