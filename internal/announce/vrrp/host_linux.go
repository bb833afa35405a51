package vrrp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// hostReader takes snapshots of a namespace. It is for one goroutine at a time.
type hostReader struct{ *netlink.Handle }

func openHostReader(target netns.NsHandle) (hostReader, error) {
	handle, err := netlink.NewHandleAt(target, unix.NETLINK_ROUTE)
	if err != nil {
		return hostReader{}, fmt.Errorf("open a netlink socket: %w", err)
	}
	if err := handle.SetSocketTimeout(5 * time.Second); err != nil {
		handle.Close()
		return hostReader{}, fmt.Errorf("set up a netlink socket: %w", err)
	}
	return hostReader{handle}, nil
}

// read starts again when a change cuts across the listing, which could hide an address.
func (r hostReader) read() (h host, err error) {
	for attempt := range 10 {
		time.Sleep(time.Duration(attempt) * time.Millisecond)
		if h, err = r.readOnce(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return h, err
}

func (r hostReader) readOnce() (host, error) {
	links, err := r.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list interfaces: %w", err)
	}
	addresses, err := r.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}
	h, byIndex := host{}, map[int]*link{}
	for _, found := range links {
		const working = unix.IFF_UP | unix.IFF_RUNNING
		attrs := found.Attrs()
		l := &link{index: attrs.Index, up: attrs.RawFlags&working == working, hardware: attrs.HardwareAddr}
		h[attrs.Name], byIndex[attrs.Index] = l, l
	}
	for _, found := range addresses {
		l := byIndex[found.LinkIndex]
		if l == nil || found.IPNet == nil {
			continue
		}
		ip, _ := netip.AddrFromSlice(found.IP)
		length, _ := found.Mask.Size()
		l.addresses = append(l.addresses, linkAddress{
			prefix:    netip.PrefixFrom(ip.Unmap(), length),
			tentative: found.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) != 0,
			permanent: found.Flags&unix.IFA_F_PERMANENT != 0,
			remaining: time.Duration(uint32(found.ValidLft)) * time.Second,
		})
	}
	return h, nil
}
