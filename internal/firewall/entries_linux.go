package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

var protocols = map[topology.Protocol]byte{topology.TCP: unix.IPPROTO_TCP, topology.UDP: unix.IPPROTO_UDP, topology.SCTP: unix.IPPROTO_SCTP}

// entry is one element of one of the table's sets.
type entry struct{ set, key string }

type entries map[entry]bool

func entriesOf(rules *Rules) (entries, error) {
	e := entries{}
	var errs []error
	for _, pair := range rules.Masqueraded {
		destination := pair.Destination.Addr()
		if !destination.IsValid() || topology.FamilyOf(destination) != pair.Frontend.Family {
			return nil, fmt.Errorf("%s: NAT needs a destination of the same family, not %s", pair.Frontend, pair.Destination)
		}
		e.addAddresses(destinationSet, destination)
		errs = append(errs, e.addFrontends(masqueradedSet, pair.Frontend))
	}
	errs = append(errs, e.addFrontends(oneSidedSet, rules.OneSided...))
	if len(rules.Closed) > 0 {
		e.addAddresses(closedSet, rules.Closed...)
		errs = append(errs, e.addFrontends(localSet, rules.Local...))
	}
	if len(rules.Guard.Families) > 0 {
		e.addGuard(&rules.Guard)
	}
	return e, errors.Join(errs...)
}

func (e entries) addAddresses(set string, addresses ...netip.Addr) {
	for _, address := range addresses {
		e[entry{setName(set, topology.FamilyOf(address)), string(address.AsSlice())}] = true
	}
}

func (e entries) addFrontends(set string, frontends ...render.Frontend) error {
	for _, frontend := range frontends {
		if frontend.Mark != 0 {
			e[entry{markName(set, frontend.Family), string(binary.NativeEndian.AppendUint32(nil, frontend.Mark))}] = true
			continue
		}
		protocol, known := protocols[frontend.Protocol]
		if !known || frontend.Address.Port() == 0 || topology.FamilyOf(frontend.Address.Addr()) != frontend.Family {
			return fmt.Errorf("%s: a frontend needs a mark, or a protocol, an %s address and a port", frontend, frontend.Family)
		}
		// Each part of a concatenation is padded to 32 bits.
		key := append(frontend.Address.Addr().AsSlice(), protocol, 0, 0, 0)
		key = append(binary.BigEndian.AppendUint16(key, frontend.Address.Port()), 0, 0)
		e[entry{setName(set, frontend.Family), string(key)}] = true
	}
	return nil
}

func (e entries) addGuard(guard *Guard) {
	for _, link := range guard.Links {
		e[entry{linkSet, linkKey(link)}] = true
	}
	e.addAddresses(vipSet, guard.VIPs...)
	for _, backend := range guard.Backends {
		e[entry{setName(backendSet, topology.FamilyOf(backend.IP)), linkKey(backend.Interface) + string(backend.IP.AsSlice())}] = true
	}
}

func linkKey(name string) string {
	var padded [unix.IFNAMSIZ]byte
	copy(padded[:], name)
	return string(padded[:])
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
