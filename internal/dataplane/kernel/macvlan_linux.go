package kernel

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
)

// AddMacvlan makes sure of an interface that has a MAC address of its own on a parent's link. A new one is down.
func (n *Network) AddMacvlan(ctx context.Context, name, parent string, mac net.HardwareAddr) (added bool, err error) {
	err = n.whileOpen(ctx, func() error {
		below, err := n.links.LinkByName(parent)
		if err != nil {
			return missingInterface(parent)
		}
		if old, err := n.links.LinkByName(name); err == nil {
			if old.Type() != "macvlan" {
				return errors.New("another interface has that name")
			}
			if old.Attrs().ParentIndex == below.Attrs().Index && slices.Equal(old.Attrs().HardwareAddr, mac) {
				return nil
			}
			if err := n.links.LinkDel(old); err != nil {
				return err
			}
		}
		attributes := netlink.NewLinkAttrs()
		attributes.Name, attributes.ParentIndex, attributes.HardwareAddr, added = name, below.Attrs().Index, mac, true
		// In the mode "private", it would keep a peer's adverts from the parent, as they come from its own address.
		return n.links.LinkAdd(&netlink.Macvlan{LinkAttrs: attributes, Mode: netlink.MACVLAN_MODE_VEPA})
	})
	if err != nil {
		return false, fmt.Errorf("add the macvlan %s on %s: %w", name, parent, err)
	}
	return added, nil
}

// DeleteMacvlan leaves any other kind of interface alone. One that is already gone is no error.
func (n *Network) DeleteMacvlan(ctx context.Context, name string) error {
	return n.whileOpen(ctx, func() error {
		if link, err := n.links.LinkByName(name); err == nil && link.Type() == "macvlan" {
			return n.links.LinkDel(link)
		}
		return nil
	})
}

// SetUp sets an interface up or down.
func (n *Network) SetUp(ctx context.Context, name string, up bool) error {
	return n.whileOpen(ctx, func() error {
		link, err := n.links.LinkByName(name)
		switch {
		case err != nil:
			return missingInterface(name)
		case up:
			return n.links.LinkSetUp(link)
		}
		return n.links.LinkSetDown(link)
	})
}
