package vrrp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/system/namespace"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// bufferSize holds many bursts of 255 adverts, and those that wait for the
	// hardware address of a dead unicast peer.
	bufferSize = 2 << 20
	// networkControl is the traffic class of routing protocols.
	networkControl = 0xc0
)

// openDescriptor makes a socket that never blocks.
func openDescriptor(target netns.NsHandle, domain, kind, protocol int) (fd int, err error) {
	err = namespace.Do(target, func() error {
		fd, err = unix.Socket(domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
		return err
	})
	if errors.Is(err, unix.EPERM) {
		return -1, fmt.Errorf("open a socket: %w: run as root, or with CAP_NET_RAW and CAP_NET_ADMIN", err)
	}
	if err != nil {
		return -1, fmt.Errorf("open a socket: %w", err)
	}
	for forced, capped := range map[int]int{unix.SO_RCVBUFFORCE: unix.SO_RCVBUF, unix.SO_SNDBUFFORCE: unix.SO_SNDBUF} {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, bufferSize) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, capped, bufferSize) // a small buffer still works
		}
	}
	return fd, nil
}

// socket carries the adverts of one channel.
type socket struct {
	fd, index int
	ipv6      bool
}

func openSocket(target netns.NsHandle, on channel, index int) (*socket, error) {
	s := &socket{index: index, ipv6: on.family == topology.IPv6}
	domain, setUp := unix.AF_INET, s.setUp4
	if s.ipv6 {
		domain, setUp = unix.AF_INET6, s.setUp6
	}
	var err error
	if s.fd, err = openDescriptor(target, domain, unix.SOCK_RAW, protocolNumber); err != nil {
		return nil, err
	}
	if err = unix.BindToDevice(s.fd, on.link); err == nil {
		// What came before the binding may be from any interface.
		discardInput(s.fd)
		err = setUp()
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("listen for adverts on %q: %w", on.link, err)
	}
	return s, nil
}

func (s *socket) setUp4() error {
	err := s.setOptions(unix.IPPROTO_IP, map[int]int{
		unix.IP_TTL: onLinkHops, unix.IP_MULTICAST_TTL: onLinkHops, unix.IP_MULTICAST_LOOP: 0, unix.IP_TOS: networkControl,
	})
	if err != nil || s.index == 0 {
		return err
	}
	return unix.SetsockoptIPMreqn(s.fd, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, &unix.IPMreqn{Multiaddr: group4.As4(), Ifindex: int32(s.index)})
}

func (s *socket) setUp6() error {
	err := s.setOptions(unix.IPPROTO_IPV6, map[int]int{
		unix.IPV6_UNICAST_HOPS: onLinkHops, unix.IPV6_MULTICAST_HOPS: onLinkHops, unix.IPV6_MULTICAST_LOOP: 0,
		unix.IPV6_TCLASS: networkControl, unix.IPV6_RECVHOPLIMIT: 1, unix.IPV6_RECVPKTINFO: 1,
	})
	if err != nil || s.index == 0 {
		return err
	}
	return unix.SetsockoptIPv6Mreq(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group6.As16(), Interface: uint32(s.index)})
}

func (s *socket) setOptions(level int, values map[int]int) error {
	for option, value := range values {
		if err := unix.SetsockoptInt(s.fd, level, option, value); err != nil {
			return err
		}
	}
	return nil
}

func (s *socket) close() { _ = unix.Close(s.fd) }

func (s *socket) send(p packet) error {
	if s.ipv6 {
		from := unix.PktInfo6(&unix.Inet6Pktinfo{Addr: p.source.As16(), Ifindex: uint32(s.index)})
		return unix.Sendmsg(s.fd, p.payload, from, &unix.SockaddrInet6{Addr: p.destination.As16(), ZoneId: uint32(s.index)}, 0)
	}
	from := unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: p.source.As4(), Ifindex: int32(s.index)})
	return unix.Sendmsg(s.fd, p.payload, from, &unix.SockaddrInet4{Addr: p.destination.As4()}, 0)
}

// receive returns a waiting packet, whose payload lies in buffer.
func (s *socket) receive(buffer []byte) (packet, bool) {
	var control [128]byte
	size, controlSize, _, from, err := unix.Recvmsg(s.fd, buffer, control[:], 0)
	if err != nil {
		return packet{}, false
	}
	if sender, ok := from.(*unix.SockaddrInet6); ok {
		return packet6(netip.AddrFrom16(sender.Addr), control[:controlSize], buffer[:size]), true
	}
	// The kernel has checked the IPv4 header, and leaves it on.
	return packet{
		source: netip.AddrFrom4([4]byte(buffer[12:])), destination: netip.AddrFrom4([4]byte(buffer[16:])),
		hops: int(buffer[8]), payload: buffer[int(buffer[0]&0xf)*4 : size],
	}, true
}

func packet6(source netip.Addr, control, payload []byte) packet {
	p := packet{source: source, payload: payload}
	// Without its control messages the packet fails the check of its hop limit.
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, message := range messages {
		switch {
		case message.Header.Type == unix.IPV6_HOPLIMIT && len(message.Data) >= 4:
			p.hops = int(binary.NativeEndian.Uint32(message.Data))
		case message.Header.Type == unix.IPV6_PKTINFO && len(message.Data) >= 16:
			p.destination = netip.AddrFrom16([16]byte(message.Data))
		}
	}
	return p
}

// discardInput empties a descriptor, unless it is being flooded.
func discardInput(fd int) {
	var scrap [8]byte
	for range maxBurst {
		if _, err := unix.Read(fd, scrap[:]); err != nil {
			return
		}
	}
}
