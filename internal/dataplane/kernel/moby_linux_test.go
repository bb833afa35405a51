//go:build kernel

package kernel_test

import (
	"encoding/binary"
	"net"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/moby/ipvs"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func (g gateway) openMoby() *ipvs.Handle {
	g.t.Helper()
	handle, err := ipvs.New(g.Path())
	must(g.t, err)
	g.t.Cleanup(handle.Close)
	return handle
}

func mask4(length int) uint32 { return binary.NativeEndian.Uint32(net.CIDRMask(length, 32)) }

// An IPv6 netmask is a prefix length, even on a service that is not persistent.
func TestAnotherLibraryReadsWhatWeWrite(t *testing.T) {
	t.Parallel()
	const persistent, hashed, onePacket, flag1, flag2 = 0x1, 0x2, 0x4, 0x8, 0x10
	with := func(entry render.VirtualService, scheduling render.Scheduling) render.VirtualService {
		entry.Scheduling = scheduling
		return entry
	}
	limited := weighted(65535, direct("10.1.0.1:80"))
	limited.MaxConnections, limited.MinConnections = 100, 10
	ip4, ip6 := net.ParseIP(vip4), net.ParseIP(vip6)
	g := newGateway(t)
	moby := g.openMoby()
	for _, test := range []struct {
		ours         render.VirtualService
		service      ipvs.Service
		destinations []*ipvs.Destination
	}{
		{
			service(topology.TCP, web4, limited),
			ipvs.Service{AddressFamily: unix.AF_INET, Protocol: unix.IPPROTO_TCP, Address: ip4, Port: 80, SchedName: "rr", Flags: hashed, Netmask: mask4(32)},
			[]*ipvs.Destination{{
				AddressFamily: unix.AF_INET, Address: net.ParseIP("10.1.0.1"), Port: 80,
				ConnectionFlags: ipvs.ConnFwdDirectRoute, Weight: 65535, UpperThreshold: 100, LowerThreshold: 10,
			}},
		},
		{
			service(topology.SCTP, web6, nat("[fd00::1]:8080")),
			ipvs.Service{AddressFamily: unix.AF_INET6, Protocol: unix.IPPROTO_SCTP, Address: ip6, Port: 80, SchedName: "rr", Flags: hashed, Netmask: 128},
			[]*ipvs.Destination{{AddressFamily: unix.AF_INET6, Address: net.ParseIP("fd00::1"), Port: 8080, ConnectionFlags: ipvs.ConnFwdMasq, Weight: 1}},
		},
		{
			with(service(topology.UDP, web6), render.Scheduling{Scheduler: "sh", Flags: 0b01, OnePacket: true, Persistence: render.Persistence{Seconds: 30, PrefixLength: 64}}),
			ipvs.Service{
				AddressFamily: unix.AF_INET6, Protocol: unix.IPPROTO_UDP, Address: ip6, Port: 80,
				SchedName: "sh", Flags: hashed | persistent | onePacket | flag1, Timeout: 30, Netmask: 64,
			},
			nil,
		},
		{
			with(marked(7, topology.IPv4, ipip("[fd00::1]:0")), render.Scheduling{Scheduler: "mh", Flags: 0b10, Persistence: render.Persistence{Seconds: 5, PrefixLength: 24}}),
			ipvs.Service{AddressFamily: unix.AF_INET, FWMark: 7, SchedName: "mh", Flags: hashed | persistent | flag2, Timeout: 5, Netmask: mask4(24)},
			[]*ipvs.Destination{{AddressFamily: unix.AF_INET6, Address: net.ParseIP("fd00::1"), ConnectionFlags: ipvs.ConnFwdTunnel, Weight: 1}},
		},
	} {
		g.converge(test.ours)
		services, err := moby.GetServices()
		must(t, err)
		if diff := cmp.Diff([]*ipvs.Service{&test.service}, services); diff != "" {
			t.Fatalf("%s (-want +got):\n%s", test.ours.Frontend, diff)
		}
		destinations, err := moby.GetDestinations(services[0])
		must(t, err)
		if diff := cmp.Diff(test.destinations, destinations, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("destinations of %s (-want +got):\n%s", test.ours.Frontend, diff)
		}
	}
}
