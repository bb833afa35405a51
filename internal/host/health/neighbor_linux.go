package health

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// isLiveNeighbor reports whether an address is this host's, or that of a host on
// its link which answers ARP or neighbor discovery. No firewall hides that.
func isLiveNeighbor(host netip.Addr) bool {
	routes, err := netlink.RouteGet(host.AsSlice())
	if err != nil || len(routes) == 0 || routes[0].Type == unix.RTN_LOCAL {
		return err == nil
	}
	// The library can only list them all.
	request := nl.NewNetlinkRequest(unix.RTM_GETNEIGH, 0)
	request.AddData(&netlink.Ndmsg{Family: uint8(nl.GetIPFamily(host.AsSlice())), Index: uint32(routes[0].LinkIndex)})
	request.AddData(nl.NewRtAttr(netlink.NDA_DST, host.AsSlice()))
	replies, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGH)
	if err != nil || len(replies) == 0 {
		return false
	}
	neighbor, err := netlink.NeighDeserialize(replies[0])
	if err != nil || neighbor.State&(netlink.NUD_REACHABLE|netlink.NUD_STALE|netlink.NUD_DELAY|netlink.NUD_PROBE) == 0 {
		return false
	}
	if neighbor.State != netlink.NUD_PROBE {
		// Left alone, the kernel would take up to a minute to notice that it is gone.
		neighbor.State = netlink.NUD_PROBE
		_ = netlink.NeighSet(neighbor)
	}
	return true
}
