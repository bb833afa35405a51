package vrrp

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

// announcer is a packet socket that only sends.
type announcer int

// announce tells the neighbors on a link that a VIP is here.
func (a announcer) announce(l *link, vip netip.Addr) error {
	const ethernetAddressSize = 6
	if len(l.hardware) != ethernetAddressSize {
		return nil
	}
	build, etherType, everyone := gratuitousARP, uint16(unix.ETH_P_ARP), [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	if vip.Is6() {
		build, etherType, everyone = unsolicitedAdvertisement, unix.ETH_P_IPV6, [8]byte{0x33, 0x33, 0, 0, 0, 1}
	}
	payload, err := build(l.hardware, vip)
	if err == nil {
		err = unix.Sendto(int(a), payload, 0, &unix.SockaddrLinklayer{
			Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType)),
			Ifindex:  l.index, Halen: ethernetAddressSize, Addr: everyone,
		})
	}
	if err != nil {
		return fmt.Errorf("announce %s: %w", vip, err)
	}
	return nil
}

func gratuitousARP(hardware net.HardwareAddr, vip netip.Addr) ([]byte, error) {
	request, err := arp.NewPacket(arp.OperationRequest, hardware, vip, hardware, vip)
	if err != nil {
		return nil, err
	}
	return request.MarshalBinary()
}

func unsolicitedAdvertisement(hardware net.HardwareAddr, vip netip.Addr) ([]byte, error) {
	allNodes := netip.IPv6LinkLocalAllNodes()
	message, err := ndp.MarshalMessageChecksum(&ndp.NeighborAdvertisement{
		Router: true, Override: true, TargetAddress: vip,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: hardware}},
	}, vip, allNodes)
	if err != nil {
		return nil, err
	}
	header := []byte{6 << 4, 0, 0, 0, 0, uint8(len(message)), unix.IPPROTO_ICMPV6, onLinkHops}
	return slices.Concat(header, vip.AsSlice(), allNodes.AsSlice(), message), nil
}
