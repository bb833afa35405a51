package snat

import (
	"encoding/binary"
	"fmt"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/topology"
)

var protocols = map[topology.Protocol]byte{topology.TCP: unix.IPPROTO_TCP, topology.UDP: unix.IPPROTO_UDP, topology.SCTP: unix.IPPROTO_SCTP}

// entry is one element of one of the table's sets.
type entry struct{ set, key string }

type entries map[entry]bool

func entriesOf(pairs []Pair) (entries, error) {
	all := entries{}
	for _, pair := range pairs {
		frontend, destination := pair.Frontend, pair.Destination.Addr()
		if !destination.IsValid() || topology.FamilyOf(destination) != frontend.Family {
			return nil, fmt.Errorf("%s: NAT needs a destination of the same family, not %s", frontend, pair.Destination)
		}
		all[entry{destinationSet(frontend.Family), string(destination.AsSlice())}] = true
		if frontend.Mark != 0 {
			all[entry{markSet(frontend.Family), string(binary.NativeEndian.AppendUint32(nil, frontend.Mark))}] = true
			continue
		}
		protocol, known := protocols[frontend.Protocol]
		if !known || frontend.Address.Port() == 0 || frontend.Address.Addr().BitLen() != destination.BitLen() {
			return nil, fmt.Errorf("%s: a frontend needs a mark, or a protocol, an %s address and a port", frontend, frontend.Family)
		}
		// Each part of a concatenation is padded to 32 bits.
		key := append(frontend.Address.Addr().AsSlice(), protocol, 0, 0, 0)
		key = append(binary.BigEndian.AppendUint16(key, frontend.Address.Port()), 0, 0)
		all[entry{frontendSet(frontend.Family), string(key)}] = true
	}
	return all, nil
}

func (e entries) without(other entries) entries {
	rest := entries{}
	for candidate := range e {
		if !other[candidate] {
			rest[candidate] = true
		}
	}
	return rest
}

func (e entries) elementsOf(set *nftables.Set) []nftables.SetElement {
	var elements []nftables.SetElement
	for candidate := range e {
		if candidate.set == set.Name {
			elements = append(elements, nftables.SetElement{Key: []byte(candidate.key)})
		}
	}
	return elements
}
