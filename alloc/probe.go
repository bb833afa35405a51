package alloc

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/vipsmith/vipsmith/topology"
)

// hashOf spreads owners over a pool, so that two branches that each add one
// rarely choose the same value or neighboring lines.
func hashOf(name string) uint64 {
	sum := sha256.Sum256([]byte(name))
	return binary.BigEndian.Uint64(sum[:])
}

// firstFree returns the first value that has no record. It prefers one that the
// base does not have either, since that may still be in use somewhere.
func (s *solver) firstFree(scope any, segment string, values iter.Seq[value]) (slot, bool) {
	if s.exhausted[scope] {
		return slot{}, false
	}
	var fallback slot
	for v := range values {
		switch place := (slot{segment, v}); {
		case s.records[place] != nil:
		case s.base[place] == nil:
			return place, true
		case fallback == slot{}:
			fallback = place
		}
	}
	s.exhausted[scope] = fallback == slot{}
	return fallback, !s.exhausted[scope]
}

// vridsFrom yields every VRID that a pool may use, upward from the name's hash.
func vridsFrom(name string, pool *topology.Pool, family topology.Family) iter.Seq[value] {
	const count = 255
	start := hashOf(name) % count
	return func(yield func(value) bool) {
		for i := range uint64(count) {
			vrid := uint8((start+i)%count + 1)
			if !slices.Contains(pool.VRRP.ExcludedVRIDs, vrid) && !yield(value{family: family, vrid: vrid}) {
				return
			}
		}
	}
}

// addressesFrom yields every address of a pool, upward from the name's hash.
func addressesFrom(name string, pool *topology.Pool, family topology.Family) iter.Seq[value] {
	return func(yield func(value) bool) {
		ranges := rangesOf(pool, family)
		if len(ranges) == 0 {
			return
		}
		start := addressAt(ranges, new(big.Int).Mod(new(big.Int).SetUint64(hashOf(name)), sizeOf(ranges...)))
		i := slices.IndexFunc(ranges, func(span netipx.IPRange) bool { return span.Contains(start) })
		for address := start; yield(vipValue(address)); {
			if address == ranges[i].To() {
				i = (i + 1) % len(ranges)
				address = ranges[i].From()
			} else {
				address = address.Next()
			}
			if address == start {
				return
			}
		}
	}
}

func rangesOf(pool *topology.Pool, family topology.Family) []netipx.IPRange {
	return slices.DeleteFunc(pool.Addresses.Ranges(), func(span netipx.IPRange) bool { return topology.FamilyOf(span.From()) != family })
}

func numberOf(address netip.Addr) *big.Int {
	return new(big.Int).SetBytes(address.AsSlice())
}

func sizeOf(ranges ...netipx.IPRange) *big.Int {
	size := big.NewInt(int64(len(ranges)))
	for _, span := range ranges {
		size.Add(size, numberOf(span.To())).Sub(size, numberOf(span.From()))
	}
	return size
}

// addressAt returns the address at an offset below the ranges' size.
func addressAt(ranges []netipx.IPRange, offset *big.Int) netip.Addr {
	for offset.Cmp(sizeOf(ranges[0])) >= 0 {
		offset.Sub(offset, sizeOf(ranges[0]))
		ranges = ranges[1:]
	}
	from := ranges[0].From()
	address, _ := netip.AddrFromSlice(offset.Add(offset, numberOf(from)).FillBytes(from.AsSlice()))
	return address
}
