// Package tablegen draws random IPVS tables that a kernel accepts, for property
// tests. Frontends and destinations come from small sets, so that two tables
// overlap often.
package tablegen

import (
	"flag"
	"net/netip"
	"slices"

	"pgregory.net/rapid"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Schedulers returns the schedulers that every supported kernel has. Debian's
// lacks twos.
func Schedulers() []string {
	return []string{"rr", "wrr", "lc", "wlc", "lblc", "lblcr", "dh", "sh", "sed", "nq", "fo", "ovf", "mh"}
}

// Seed makes rapid draw the same cases on every run. Call it from TestMain
// before the flags are parsed, so that -rapid.seed still chooses others.
func Seed() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Table draws a table, sorted as a rendered one is.
func Table() *rapid.Generator[render.Table] {
	return rapid.Custom(func(t *rapid.T) render.Table {
		table := rapid.SliceOfNDistinct(rapid.Custom(service), 0, 8, func(s render.VirtualService) render.Frontend {
			return s.Frontend
		}).Draw(t, "services")
		slices.SortFunc(table, func(a, b render.VirtualService) int { return a.Frontend.Compare(b.Frontend) })
		return table
	})
}

// Owned draws a subset of a table's frontends.
func Owned(t *rapid.T, table render.Table) func(render.Frontend) bool {
	owned := map[render.Frontend]bool{}
	for _, s := range table {
		owned[s.Frontend] = rapid.Bool().Draw(t, "owned")
	}
	return func(frontend render.Frontend) bool { return owned[frontend] }
}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func service(t *rapid.T) render.VirtualService {
	vip := netip.MustParseAddr(oneOf(t, "vip", "192.0.2.1", "2001:db8::1"))
	s := render.VirtualService{Frontend: render.Frontend{Family: topology.FamilyOf(vip)}}
	if s.Frontend.Mark = oneOf[uint32](t, "mark", 0, 0, 0, 7, 1<<31); s.Frontend.Mark == 0 {
		s.Frontend.Protocol = oneOf(t, "protocol", topology.TCP, topology.UDP, topology.SCTP)
		s.Frontend.Address = netip.AddrPortFrom(vip, 80)
	}
	s.Scheduler = oneOf(t, "scheduler", Schedulers()...)
	s.Flags = rapid.Uint8Max(0b111).Draw(t, "flags")
	s.OnePacket = s.Frontend.Protocol == topology.UDP && rapid.Bool().Draw(t, "one packet")
	if rapid.Bool().Draw(t, "persistent") {
		s.Persistence.Seconds = rapid.Uint32Range(1, 31*24*3600).Draw(t, "seconds")
		s.Persistence.PrefixLength = rapid.Uint8Range(1, uint8(vip.BitLen())).Draw(t, "prefix length")
	}
	s.Destinations = rapid.SliceOfNDistinct(destination(s.Frontend.Family), 0, 5, func(d render.Destination) netip.AddrPort {
		return d.Address
	}).Draw(t, "destinations")
	slices.SortFunc(s.Destinations, func(a, b render.Destination) int { return a.Address.Compare(b.Address) })
	return s
}

func destination(family topology.Family) *rapid.Generator[render.Destination] {
	return rapid.Custom(func(t *rapid.T) render.Destination {
		d := render.Destination{
			Address: netip.MustParseAddrPort(oneOf(t, "address", "10.1.0.1:80", "10.1.0.1:8080", "10.1.0.2:80", "[fd00::1]:80", "[fd00::2]:80")),
			Method:  oneOf(t, "method", topology.MethodNAT, topology.MethodDirect, topology.MethodTunnel),
			Weight:  oneOf[uint32](t, "weight", 0, 1, 10, 65535),
		}
		if topology.FamilyOf(d.Address.Addr()) != family {
			d.Method = topology.MethodTunnel
		}
		if d.Method == topology.MethodTunnel {
			d.Tunnel = oneOf(t, "tunnel",
				topology.Tunnel{Type: "ipip", Checksum: "nocsum"},
				topology.Tunnel{Type: "gre", Checksum: "nocsum"},
				topology.Tunnel{Type: "gre", Checksum: "csum"},
				topology.Tunnel{Type: "gue", Port: 6080, Checksum: "nocsum"},
				topology.Tunnel{Type: "gue", Port: 6080, Checksum: "csum"},
				topology.Tunnel{Type: "gue", Port: 6081, Checksum: "remcsum"},
			)
		}
		d.MaxConnections = oneOf[uint32](t, "max", 0, 100, 100_000)
		d.MinConnections = min(d.MaxConnections, oneOf[uint32](t, "min", 0, 50))
		return d
	})
}
