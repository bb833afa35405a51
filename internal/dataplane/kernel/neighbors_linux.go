package kernel

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"

	"github.com/vipsmith/vipsmith/render"
)

// Neighbors returns the MAC addresses that the kernel knows of some hosts on its links.
// It has the kernel ask for the others, so that a later call may know them.
func (n *Network) Neighbors(ctx context.Context, hosts []render.Address) (map[netip.Addr]MAC, error) {
	type place struct {
		link int
		ip   netip.Addr
	}
	found := map[netip.Addr]MAC{}
	err := n.whileOpen(ctx, func() error {
		listed, err := retryDump(func() ([]netlink.Neigh, error) { return n.links.NeighList(0, netlink.FAMILY_ALL) })
		if err != nil {
			return err
		}
		known, indexes := map[place]MAC{}, map[string]int{}
		for _, neighbor := range listed {
			if ip, isIP := netipx.FromStdIP(neighbor.IP); isIP && len(neighbor.HardwareAddr) == len(MAC{}) {
				known[place{neighbor.LinkIndex, ip}] = MAC(neighbor.HardwareAddr)
			}
		}
		for _, host := range hosts {
			if indexes[host.Interface] == 0 {
				link, err := n.links.LinkByName(host.Interface)
				if err != nil {
					continue // it has just gone
				}
				indexes[host.Interface] = link.Attrs().Index
			}
			if mac, isKnown := known[place{indexes[host.Interface], host.IP}]; isKnown {
				found[host.IP] = mac
			} else {
				// This fails on a link that is down, where no packet of that host can arrive either.
				_ = n.links.NeighSet(&netlink.Neigh{LinkIndex: indexes[host.Interface], IP: host.IP.AsSlice(), Flags: netlink.NTF_USE})
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list neighbors: %w", err)
	}
	return found, nil
}
