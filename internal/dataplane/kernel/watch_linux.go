package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// watchBuffer holds some thousand events.
const watchBuffer = 4 << 20

// LinkWatch collects the changes to the current namespace's links, until they are taken.
// Its zero value has none. It is not safe for concurrent use.
type LinkWatch struct {
	conn  *nl.NetlinkSocket
	page  []byte
	names map[int32]string
}

// Start begins to collect, or goes on. Routes are optional, since a router may have a million.
func (w *LinkWatch) Start(withRoutes bool) error {
	if w.conn == nil {
		conn, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR)
		if err != nil {
			return fmt.Errorf("watch the links: %w", err)
		}
		_ = conn.SetReceiveBufferSize(watchBuffer, true) // a smaller one overflows sooner, which Take reports
		w.conn, w.page = conn, make([]byte, maxPageSize)
		w.readNames()
	}
	option := unix.NETLINK_DROP_MEMBERSHIP
	if withRoutes {
		option = unix.NETLINK_ADD_MEMBERSHIP
	}
	for _, group := range []int{unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE} {
		if err := unix.SetsockoptInt(w.conn.GetFd(), unix.SOL_NETLINK, option, group); err != nil {
			return fmt.Errorf("watch the routes: %w", err)
		}
	}
	return nil
}

// Close frees the socket.
func (w *LinkWatch) Close() {
	if w.conn != nil {
		w.conn.Close()
		w.conn = nil
	}
}

// Take returns the events since the last call, and whether some were lost. It never waits.
func (w *LinkWatch) Take() (events []LinkEvent, overflowed bool) {
	// A flood must not hold the caller. The rest stays for the next call.
	const maxMessages = 1 << 15
	for i := 0; w.conn != nil && i < maxMessages; i++ {
		size, _, err := unix.Recvfrom(w.conn.GetFd(), w.page, unix.MSG_DONTWAIT)
		if errors.Is(err, unix.ENOBUFS) {
			overflowed = true
			continue
		}
		if err != nil {
			break
		}
		messages, err := syscall.ParseNetlinkMessage(w.page[:size])
		overflowed = overflowed || err != nil
		for _, message := range messages {
			events = w.appendEvents(events, message)
		}
	}
	if overflowed {
		w.readNames()
	}
	return events, overflowed
}

func (w *LinkWatch) readNames() {
	links, _ := net.Interfaces() // without a name, an address still counts by its prefix
	w.names = make(map[int32]string, len(links))
	for _, link := range links {
		w.names[int32(link.Index)] = link.Name
	}
}

func (w *LinkWatch) appendEvents(events []LinkEvent, message syscall.NetlinkMessage) []LinkEvent {
	listed, err := syscall.ParseNetlinkRouteAttr(&message)
	if err != nil {
		return events
	}
	values := make(map[uint16][]byte, len(listed))
	for _, attribute := range listed {
		values[attribute.Attr.Type] = attribute.Value
	}
	switch kind := message.Header.Type; kind {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		link, name := nl.DeserializeIfInfomsg(message.Data), unix.ByteSliceToString(values[unix.IFLA_IFNAME])
		if link.Family != unix.AF_UNSPEC {
			return events // news of a bridge's port
		}
		if old := w.names[link.Index]; old != "" && old != name {
			events = append(events, LinkEvent{Kind: LinkItself, Interface: old, Deleted: true})
		}
		w.names[link.Index] = name
		if kind == unix.RTM_DELLINK {
			delete(w.names, link.Index)
		}
		return append(events, LinkEvent{Kind: LinkItself, Interface: name, Deleted: kind == unix.RTM_DELLINK})
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		address := nl.DeserializeIfAddrmsg(message.Data)
		ip, hasLocal := netip.AddrFromSlice(values[unix.IFA_LOCAL])
		if !hasLocal {
			ip, _ = netip.AddrFromSlice(values[unix.IFA_ADDRESS])
		}
		return append(events, LinkEvent{AddressEvent, w.names[int32(address.Index)], netip.PrefixFrom(ip, int(address.Prefixlen)), kind == unix.RTM_DELADDR})
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		route := nl.DeserializeRtMsg(message.Data)
		if route.Type != unix.RTN_UNICAST {
			return events
		}
		event := LinkEvent{Kind: RouteEvent, Prefix: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Deleted: kind == unix.RTM_DELROUTE}
		if ip, isSet := netip.AddrFromSlice(values[unix.RTA_DST]); isSet {
			event.Prefix = netip.PrefixFrom(ip, int(route.Dst_len))
		} else if route.Family == unix.AF_INET6 {
			event.Prefix = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
		}
		if index := values[unix.RTA_OIF]; len(index) == 4 {
			event.Interface = w.names[int32(nl.NativeEndian().Uint32(index))]
		}
		return append(events, event)
	}
	return events
}
