package probe

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// A sniffer sees the replies of directly routed IPv4 backends. They come from the VIP, so the
// kernel drops them before any socket if this host holds that, or would route to it by another link.
type sniffer struct {
	frontend render.Frontend
	source   netip.Addr
	conn     *packet.Conn
	// expected holds a function for each local port, or false once its reply has come.
	expected sync.Map
	// accepted are the replies to end with the round, so that a scheduler which counts connections spreads them.
	accepted [][]byte
	reading  sync.WaitGroup
}

// The offsets of the fields in use, and the flags of TCP.
const (
	ipProtocol, ipSource, ipDestination                                     = 9, 12, 16
	tcpSequence, tcpAcknowledged, tcpOffset, tcpFlags, tcpChecksum, tcpSize = 4, 8, 12, 13, 16, 20
	syn, rst, ack                                                           = 0x02, 0x04, 0x10
)

// sniff returns nil if it cannot. The probes then fail alike before and after a commit that keeps the method.
func sniff(frontend render.Frontend, source netip.Addr) *sniffer {
	const etherTypeIPv4, headers = 0x0800, 128
	word := func(ip netip.Addr) uint32 { return binary.BigEndian.Uint32(ip.AsSlice()) }
	filter, _ := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: ipSource, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: word(frontend.Address.Addr()), SkipTrue: 3},
		bpf.LoadAbsolute{Off: ipDestination, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: word(source), SkipTrue: 1},
		bpf.RetConstant{Val: headers},
		bpf.RetConstant{},
	})
	conn, err := packet.Listen(&net.Interface{}, packet.Datagram, etherTypeIPv4, &packet.Config{Filter: filter})
	if err != nil {
		return nil
	}
	s := &sniffer{frontend: frontend, source: source, conn: conn}
	s.reading.Go(func() {
		for received := make([]byte, headers); ; {
			n, _, err := conn.ReadFrom(received)
			if err != nil {
				return
			}
			s.take(received[:n])
		}
	})
	return s
}

// expect refuses a port that this round has used, whose handshake may still be open.
func (s *sniffer) expect(port uint16, seen func()) error {
	if s == nil {
		return nil
	}
	if _, isUsed := s.expected.LoadOrStore(port, seen); isUsed {
		return syscall.EADDRINUSE
	}
	return nil
}

func (s *sniffer) close() {
	if s != nil {
		_ = s.conn.Close()
		s.reading.Wait()
		for _, reply := range s.accepted {
			s.hangUp(reply)
		}
	}
}

func (s *sniffer) take(received []byte) {
	segment := received[min(len(received), 4*int(received[0]&0xf)):]
	isUDP := s.frontend.Protocol == topology.UDP && received[ipProtocol] == syscall.IPPROTO_UDP && len(segment) >= 4
	isAccepted := s.frontend.Protocol == topology.TCP && received[ipProtocol] == syscall.IPPROTO_TCP && len(segment) >= tcpSize && segment[tcpFlags]&(syn|ack) == syn|ack
	if (!isUDP && !isAccepted) || binary.BigEndian.Uint16(segment) != s.frontend.Address.Port() {
		return
	}
	port := binary.BigEndian.Uint16(segment[2:])
	entry, _ := s.expected.Load(port)
	if seen, isOurs := entry.(func()); isOurs {
		if s.expected.Store(port, false); isAccepted {
			s.accepted = append(s.accepted, slices.Clone(segment))
		}
		seen()
	}
}

// hangUp ends a handshake that the kernel could not. IPVS would count it as active for a minute, and delay a drain.
func (s *sniffer) hangUp(reply []byte) {
	vip := s.frontend.Address.Addr().AsSlice()
	conn, err := net.DialIP("ip4:tcp", &net.IPAddr{IP: s.source.AsSlice()}, &net.IPAddr{IP: vip})
	if err != nil {
		return
	}
	defer conn.Close()
	for _, flags := range []byte{ack, rst} {
		segment := make([]byte, tcpSize)
		copy(segment, slices.Concat(reply[2:4], reply[:2], reply[tcpAcknowledged:tcpOffset]))
		binary.BigEndian.PutUint32(segment[tcpAcknowledged:], binary.BigEndian.Uint32(reply[tcpSequence:])+1)
		segment[tcpOffset], segment[tcpFlags] = tcpSize/4<<4, flags
		var sum uint32
		for pair := range slices.Chunk(slices.Concat(s.source.AsSlice(), vip, []byte{0, syscall.IPPROTO_TCP, 0, tcpSize}, segment), 2) {
			sum += uint32(binary.BigEndian.Uint16(pair))
			sum = sum&0xffff + sum>>16
		}
		binary.BigEndian.PutUint16(segment[tcpChecksum:], ^uint16(sum))
		_, _ = conn.Write(segment)
	}
}
