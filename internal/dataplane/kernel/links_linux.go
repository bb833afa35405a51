package kernel

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// InterfaceAddresses lists the addresses of every interface, but for link-local ones.
func (n *Network) InterfaceAddresses(ctx context.Context) ([]InterfaceAddress, error) {
	all, links, err := n.listAddresses(ctx)
	if err != nil {
		return nil, err
	}
	type place struct {
		link int
		is4  bool
	}
	var held []InterfaceAddress
	// The kernel lists IPv4 addresses oldest first, and IPv6 addresses newest first.
	oldest := map[place]int{}
	for _, address := range all {
		ip, link := ipOf(address), links[address.LinkIndex]
		if ip.IsLinkLocalUnicast() {
			continue
		}
		length, _ := address.Mask.Size()
		entry := InterfaceAddress{Prefix: netip.PrefixFrom(ip, length), Interface: link.Attrs().Name}
		if link.Attrs().Flags&net.FlagLoopback == 0 && link.Type() != "dummy" {
			at := place{address.LinkIndex, ip.Is4()}
			if _, seen := oldest[at]; !seen || ip.Is6() {
				oldest[at] = len(held)
			}
		}
		held = append(held, entry)
	}
	for _, index := range oldest {
		held[index].Primary = true
	}
	return held, nil
}

// Routes lists the unicast routes of every table, one for each next hop.
func (n *Network) Routes(ctx context.Context) (routes []Route, err error) {
	err = n.whileOpen(ctx, func() error {
		links, err := n.linksByIndex()
		if err != nil {
			return err
		}
		listed, err := retryDump(func() ([]netlink.Route, error) {
			return n.links.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC, Type: unix.RTN_UNICAST}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_TYPE)
		})
		for _, route := range listed {
			if route.Dst == nil {
				continue
			}
			prefix, _ := netipx.FromStdIPNet(route.Dst)
			for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: route.LinkIndex}) {
				if link := links[hop.LinkIndex]; link != nil {
					routes = append(routes, Route{prefix, link.Attrs().Name})
				}
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	return routes, nil
}

func (n *Network) linksByIndex() (map[int]netlink.Link, error) {
	listed, err := retryDump(n.links.LinkList)
	links := make(map[int]netlink.Link, len(listed))
	for _, link := range listed {
		links[link.Attrs().Index] = link
	}
	return links, err
}

// listAddresses returns the addresses in the kernel's order, and their links by index.
func (n *Network) listAddresses(ctx context.Context) (addresses []netlink.Addr, links map[int]netlink.Link, err error) {
	err = n.whileOpen(ctx, func() error {
		all, err := retryDump(func() ([]netlink.Addr, error) { return n.links.AddrList(nil, netlink.FAMILY_ALL) })
		if err != nil {
			return err
		}
		links, err = n.linksByIndex()
		for _, address := range all {
			if links[address.LinkIndex] != nil && address.IPNet != nil {
				addresses = append(addresses, address)
			}
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list addresses: %w", err)
	}
	return addresses, links, nil
}
