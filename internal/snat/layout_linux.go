package snat

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/topology"
)

const (
	labelBit  = 113
	labelSize = 16

	// IPVS hooks input at 99 and output at -98, and earlier chains may set marks.
	beforeIPVSInput  = 97
	beforeIPVSOutput = -100
)

// family is what differs between the rules of IPv4 and IPv6.
type family struct {
	name          topology.Family
	number        byte
	address       nftables.SetDatatype
	addressOffset uint32 // of the destination, in the IP header
}

var families = []family{
	{topology.IPv4, unix.NFPROTO_IPV4, nftables.TypeIPAddr, 16},
	{topology.IPv6, unix.NFPROTO_IPV6, nftables.TypeIP6Addr, 24},
}

func frontendSet(family topology.Family) string    { return "frontends_" + string(family) }
func markSet(family topology.Family) string        { return "marks_" + string(family) }
func destinationSet(family topology.Family) string { return "destinations_" + string(family) }

// layout is the part of the table that no list of pairs changes.
type layout struct {
	table  *nftables.Table
	sets   []*nftables.Set
	chains []chain
}

type chain struct {
	*nftables.Chain
	rules [][]expr.Any
}

func newLayout() layout {
	l := layout{table: &nftables.Table{Name: tableName, Family: nftables.TableFamilyINet}}
	var labelling, masquerading [][]expr.Any
	for _, f := range families {
		l.addSet(frontendSet(f.name), nftables.MustConcatSetType(f.address, nftables.TypeInetProto, nftables.TypeInetService))
		l.addSet(markSet(f.name), nftables.TypeMark)
		l.addSet(destinationSet(f.name), f.address)
		labelling = append(labelling, f.labelIf(f.isFrontend()), f.labelIf(f.isMarked()))
		masquerading = append(masquerading, f.masquerade())
	}
	l.addChain("input", nftables.ChainTypeFilter, nftables.ChainHookInput, beforeIPVSInput, labelling)
	l.addChain("output", nftables.ChainTypeFilter, nftables.ChainHookOutput, beforeIPVSOutput, labelling)
	l.addChain("postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, *nftables.ChainPriorityNATSource, masquerading)
	return l
}

func (l *layout) addSet(name string, key nftables.SetDatatype) {
	// Without an ID, the library takes one from a counter that has no lock.
	set := &nftables.Set{Table: l.table, ID: uint32(len(l.sets) + 1), Name: name, KeyType: key}
	if key == nftables.TypeMark {
		set.KeyByteOrder = binaryutil.NativeEndian // or nft would list, and save, other marks
	}
	l.sets = append(l.sets, set)
}

func (l *layout) addChain(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority, rules [][]expr.Any) {
	l.chains = append(l.chains, chain{&nftables.Chain{
		Table: l.table, Name: name, Type: kind, Hooknum: hook, Priority: &priority, Policy: new(nftables.ChainPolicyAccept),
	}, rules})
}

// labelIf is "ct state new meta nfproto FAMILY CONDITION ct label set 113".
func (f family) labelIf(condition []expr.Any) []expr.Any {
	isNew := hasBits(expr.CtKeySTATE, binary.NativeEndian.AppendUint32(nil, expr.CtStateBitNEW))
	return slices.Concat(isNew, f.isFamily(), condition, []expr.Any{
		&expr.Immediate{Register: 1, Data: label()},
		&expr.Ct{Key: expr.CtKeyLABELS, Register: 1, SourceRegister: true},
	})
}

// masquerade is "ct label 113 ip daddr @destinations masquerade". A packet of
// another method still has the frontend's address, and is left alone.
func (f family) masquerade() []expr.Any {
	return slices.Concat(hasBits(expr.CtKeyLABELS, label()), f.isFamily(), []expr.Any{
		f.loadAddress(),
		&expr.Lookup{SourceRegister: 1, SetName: destinationSet(f.name)},
		&expr.Masq{},
	})
}

// isFrontend is "ip daddr . meta l4proto . th dport @frontends".
func (f family) isFrontend() []expr.Any {
	protocolWord := f.address.Bytes / 4
	return []expr.Any{
		f.loadAddress(),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register(protocolWord)},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: register(protocolWord + 1)},
		&expr.Lookup{SourceRegister: 1, SetName: frontendSet(f.name)},
	}
}

func (f family) isMarked() []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyMARK, Register: 1}, &expr.Lookup{SourceRegister: 1, SetName: markSet(f.name)}}
}

func (f family) isFamily() []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{f.number}}}
}

func (f family) loadAddress() expr.Any {
	return &expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: f.addressOffset, Len: f.address.Bytes, DestRegister: 1}
}

func hasBits(key expr.CtKey, bits []byte) []expr.Any {
	zero := make([]byte, len(bits))
	return []expr.Any{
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
