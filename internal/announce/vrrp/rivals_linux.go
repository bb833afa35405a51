package vrrp

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// rivalPeriod is the time between a master's looks for another holder of its VIPs.
	rivalPeriod = 5 * time.Second
	// answerTime is how long a neighbor may take to answer.
	answerTime = 200 * time.Millisecond
)

// findRivals asks the link who else has a master's VIP. ARP and neighbor discovery
// pass where adverts do not, so this sees the split brain that the protocol cannot.
func (s *Speaker) findRivals() error {
	questions := map[channel][]netip.Addr{}
	s.loop.do(func(now time.Time) {
		for _, r := range s.loop.machine.routers {
			// A dead master's kernel answers until its lease ends.
			if r.role == model.Master && !r.Sole && now.Sub(r.since) > leaseFor(r.Interval)+rivalPeriod {
				questions[r.vipChannel()] = append(questions[r.vipChannel()], r.VIPs[0].IP)
			}
		}
	})
	if len(questions) == 0 {
		return nil
	}
	h, err := s.neighbors.read()
	answers := map[channel]map[netip.Addr]net.HardwareAddr{}
	for on, vips := range questions {
		if l := h[on.link]; l != nil && len(l.hardware) == ethernetAddressSize {
			answers[on] = s.whoHas(h, l, on.family, vips)
		}
	}
	s.loop.do(func(time.Time) {
		for _, r := range s.loop.machine.routers {
			r.neighbor = ""
			if mac := answers[r.vipChannel()][r.VIPs[0].IP]; mac != nil {
				r.neighbor = fmt.Sprintf("%s also answers for %s", mac, r.VIPs[0].IP)
			}
		}
	})
	return err
}

// vipChannel is where a router's first VIP is, or the parent of a virtual interface.
func (r *instance) vipChannel() channel {
	if r.VIPs[0].Interface == r.Virtual {
		return r.channel()
	}
	return channel{r.VIPs[0].Interface, r.Family}
}

// whoHas leaves out this host's other interfaces, and a network that answers for every address, as some clouds do.
func (s *Speaker) whoHas(h host, l *link, family topology.Family, vips []netip.Addr) map[netip.Addr]net.HardwareAddr {
	i := slices.IndexFunc(l.addresses, func(a linkAddress) bool { return topology.FamilyOf(a.prefix.Addr()) == family && !a.isLease() })
	if i < 0 {
		return nil
	}
	own := l.addresses[i].prefix.Addr()
	fd, err := listenToNeighbors(s.surveyor.target, l.index, family)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	for _, ip := range append(vips, own) {
		_ = s.loop.frames.ask(l, own, ip) // the next look asks again
	}
	time.Sleep(answerTime)
	answers := readAnswers(fd, family)
	proxy := answers[own]
	maps.DeleteFunc(answers, func(_ netip.Addr, mac net.HardwareAddr) bool {
		for _, other := range h {
			// A virtual MAC address is a rival's too.
			if slices.Equal(other.hardware, mac) && !bytes.HasPrefix(mac, []byte{0, 0, 0x5e}) {
				return true
			}
		}
		return proxy != nil
	})
	return answers
}

// ask changes no neighbor's cache for the address: an ARP probe has no sender.
func (a announcer) ask(l *link, own, ip netip.Addr) error {
	if ip.Is4() {
		request, err := arp.NewPacket(arp.OperationRequest, l.hardware, netip.IPv4Unspecified(), make(net.HardwareAddr, ethernetAddressSize), ip)
		if err != nil {
			return err
		}
		payload, err := request.MarshalBinary()
		return cmp.Or(err, a.send(l.index, l.hardware, broadcast, unix.ETH_P_ARP, payload))
	}
	group, err := ndp.SolicitedNodeMulticast(ip)
	if err != nil {
		return err
	}
	message, err := ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{
		TargetAddress: ip, Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: l.hardware}},
	}, own, group)
	return cmp.Or(err, a.send(l.index, l.hardware, groupMAC(group), unix.ETH_P_IPV6, inIPv6(unix.IPPROTO_ICMPV6, own, group, message)))
}

const (
	ipv6HeaderSize        = 40
	neighborAdvertisement = 136
)

// listenToNeighbors gets a link's ARP packets, or its neighbor advertisements.
func listenToNeighbors(target netns.NsHandle, index int, family topology.Family) (int, error) {
	fd, err := openDescriptor(target, unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return fd, err
	}
	etherType := uint16(unix.ETH_P_ARP)
	if family == topology.IPv6 {
		const load, equals, pass = unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
		filter := []unix.SockFilter{
			{Code: load, K: 6}, {Code: equals, K: unix.IPPROTO_ICMPV6, Jf: 3},
			{Code: load, K: ipv6HeaderSize}, {Code: equals, K: neighborAdvertisement, Jf: 1},
			{Code: pass, K: 128}, {Code: pass},
		}
		etherType = unix.ETH_P_IPV6
		err = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
	}
	if err = cmp.Or(err, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: bigEndian(etherType), Ifindex: index})); err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

func readAnswers(fd int, family topology.Family) map[netip.Addr]net.HardwareAddr {
	answers := map[netip.Addr]net.HardwareAddr{}
	for range maxBurst {
		var buffer [128]byte
		size, from, err := unix.Recvfrom(fd, buffer[:], 0)
		sender, isLink := from.(*unix.SockaddrLinklayer)
		if err != nil || !isLink {
			break
		}
		var reply arp.Packet
		const targetAt = ipv6HeaderSize + 8
		if family == topology.IPv6 && size >= targetAt+16 {
			answers[netip.AddrFrom16([16]byte(buffer[targetAt:]))] = sender.Addr[:ethernetAddressSize]
		} else if family == topology.IPv4 && reply.UnmarshalBinary(buffer[:size]) == nil && reply.Operation == arp.OperationReply {
			answers[reply.SenderIP] = sender.Addr[:ethernetAddressSize]
		}
	}
	return answers
}
