package alloc

import (
	"math/big"
	"net/netip"

	"github.com/vipsmith/vipsmith/topology"
)

// Use is how much of a pool's addresses of one family is taken.
type Use struct {
	Pool        string
	First, Last netip.Addr
	Size        *big.Int
	// VIPs and VRIDs are in use. The held ones are released, but not yet freed.
	VIPs, HeldVIPs   int
	VRIDs, HeldVRIDs int
}

type poolFamily struct {
	pool   string
	family topology.Family
}

func (s *solver) use() []Use {
	counts := s.count()
	var uses []Use
	for _, pool := range s.topology.Pools {
		for _, family := range []topology.Family{topology.IPv4, topology.IPv6} {
			if ranges := rangesOf(pool, family); len(ranges) > 0 {
				use := counts[poolFamily{pool.Name, family}]
				use.Pool, use.First, use.Last, use.Size = pool.Name, ranges[0].From(), ranges[len(ranges)-1].To(), sizeOf(ranges...)
				uses = append(uses, use)
			}
		}
	}
	return uses
}

func (s *solver) count() map[poolFamily]Use {
	counts := map[poolFamily]Use{}
	for _, r := range s.ordered {
		key := poolFamily{r.pool, r.family}
		if len(r.users) > 0 {
			key.pool = r.users[0].Pool.Name
		}
		use := counts[key]
		switch live := len(r.users) > 0; {
		case r.isVIP() && live:
			use.VIPs++
		case r.isVIP():
			use.HeldVIPs++
		case live:
			use.VRIDs++
		default:
			use.HeldVRIDs++
		}
		counts[key] = use
	}
	return counts
}
