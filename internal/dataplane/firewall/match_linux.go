package firewall

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/topology"
)

// rule is a whole rule, or some of its matches and statements.
type rule = []expr.Any

func all(parts ...rule) rule { return slices.Concat(parts...) }

// family is what differs between the rules of IPv4 and IPv6.
type family struct {
	name         topology.Family
	number, icmp byte
	address      nftables.SetDatatype
	// The offsets are those in the IP header.
	source, destination uint32
}

var (
	ipv4     = family{topology.IPv4, unix.NFPROTO_IPV4, unix.IPPROTO_ICMP, nftables.TypeIPAddr, 12, 16}
	ipv6     = family{topology.IPv6, unix.NFPROTO_IPV6, unix.IPPROTO_ICMPV6, nftables.TypeIP6Addr, 8, 24}
	families = []family{ipv4, ipv6}
)

const (
	labelBit      = 113
	labelSize     = 16
	loopbackIndex = 1
	tcpFlags      = 13
	senderWords   = 2
	syn, ack      = 0x02, 0x10
)

var (
	accept = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = rule{&expr.Verdict{Kind: expr.VerdictDrop}}

	hasLabel = hasBits(expr.CtKeyLABELS, label())
	setLabel = rule{&expr.Immediate{Register: 1, Data: label()}, &expr.Ct{Key: expr.CtKeyLABELS, Register: 1, SourceRegister: true}}

	inputName  = &expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}
	isLoopback = rule{
		&expr.Meta{Key: expr.MetaKeyIIF, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)},
	}

	// loadSender is "ether saddr".
	loadSender = rule{
		&expr.Meta{Key: expr.MetaKeyIIFTYPE, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.NativeEndian.AppendUint16(nil, unix.ARPHRD_ETHER)},
		&expr.Payload{Base: expr.PayloadBaseLLHeader, Offset: 6, Len: 6, DestRegister: 1},
	}
	invertMark = rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, invert(4), &expr.Meta{Key: expr.MetaKeyMARK, Register: 1, SourceRegister: true}}

	// opensConnection is "tcp flags & (syn | ack) == syn".
	opensConnection = rule{
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: tcpFlags, Len: 1, DestRegister: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{syn}},
	}
	// isFirstFragment is "th dport >= 0". IPv6 reassembles only after the input hook.
	isFirstFragment = header(2, expr.CmpOpGte, 0, 0)
)

func protocol(op expr.CmpOp, number byte) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: []byte{number}}}
}

// header compares some bytes of the transport header.
func header(offset uint32, op expr.CmpOp, data ...byte) rule {
	return rule{
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: uint32(len(data)), DestRegister: 1},
		&expr.Cmp{Op: op, Register: 1, Data: data},
	}
}

func (f family) isFamily() rule {
	return rule{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{f.number}}}
}

func (f family) load(offset, word uint32) expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: f.address.Bytes, DestRegister: register(word)}
}

func (f family) lookup(set string) expr.Any {
	return &expr.Lookup{SourceRegister: 1, SetName: setName(set, f.name)}
}

func (f family) goesTo(set string) rule    { return rule{f.load(f.destination, 0), f.lookup(set)} }
func (f family) comesFrom(set string) rule { return rule{f.load(f.source, 0), f.lookup(set)} }

// isBackend is "iifname . ip saddr @backends".
func (f family) isBackend() rule {
	return rule{inputName, f.load(f.source, unix.IFNAMSIZ/4), f.lookup(backendSet)}
}

// isFrontend is "ip daddr . meta l4proto . th dport @SET".
func (f family) isFrontend(set string) rule { return append(f.loadFrontend(0), f.lookup(set)) }

func (f family) loadFrontend(word uint32) rule {
	protocolWord := word + f.address.Bytes/4
	return rule{
		f.load(f.destination, word),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register(protocolWord)},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: register(protocolWord + 1)},
	}
}

// isSentToFrontend is "ether saddr . ip daddr . meta l4proto . th dport @SET".
func (f family) isSentToFrontend(set string) rule {
	return all(loadSender, f.loadFrontend(senderWords), rule{f.lookup(set)})
}

// isSentWithMark is "ether saddr . meta mark @SET".
func (f family) isSentWithMark(set string) rule {
	return all(loadSender, rule{
		&expr.Meta{Key: expr.MetaKeyMARK, Register: register(senderWords)},
		&expr.Lookup{SourceRegister: 1, SetName: markName(set, f.name)},
	})
}

func (f family) invertDestination() rule {
	return rule{
		f.load(f.destination, 0), invert(f.address.Bytes),
		&expr.Payload{OperationType: expr.PayloadWrite, SourceRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destination, Len: f.address.Bytes},
	}
}

func invert(length uint32) expr.Any {
	ones := slices.Repeat([]byte{0xff}, int(length))
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: length, Mask: ones, Xor: ones}
}

func (f family) isMarked(set string) rule {
	return rule{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, &expr.Lookup{SourceRegister: 1, SetName: markName(set, f.name)}}
}

func hasState(bits uint32) rule {
	return hasBits(expr.CtKeySTATE, binary.NativeEndian.AppendUint32(nil, bits))
}

func hasBits(key expr.CtKey, bits []byte) rule {
	zero := make([]byte, len(bits))
	return rule{
		&expr.Ct{Key: key, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(bits)), Mask: bits, Xor: zero},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: zero},
	}
}

// register names a 32-bit word as the kernel lists it: by its 128-bit register
// when it starts one.
func register(word uint32) uint32 {
	if word%4 == 0 {
		return unix.NFT_REG_1 + word/4
	}
	return unix.NFT_REG32_00 + word
}

func label() []byte {
	bits := make([]byte, labelSize)
	binary.NativeEndian.PutUint64(bits[labelBit/64*8:], 1<<(labelBit%64))
	return bits
}
