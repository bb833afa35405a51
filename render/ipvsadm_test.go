package render_test

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// The kernel suite compares the same format with the real ipvsadm.
func TestIPVSAdmSpellsEveryOption(t *testing.T) {
	at := netip.MustParseAddrPort
	table := render.Table{
		{
			Frontend:   render.Frontend{Family: topology.IPv4, Protocol: topology.TCP, Address: at("192.0.2.1:80")},
			Scheduling: render.Scheduling{Scheduler: "sh", Flags: 0b111, Persistence: render.Persistence{Seconds: 30, PrefixLength: 24}},
			Destinations: []render.Destination{
				{Address: at("10.1.0.1:81"), Method: topology.MethodNAT, Weight: 3, MaxConnections: 100, MinConnections: 10},
				{Address: at("10.1.0.2:80"), Method: topology.MethodDirect},
				{Address: at("10.1.0.3:80"), Method: topology.MethodTunnel, Weight: 1, Tunnel: topology.Tunnel{Type: "gue", Port: 6080, Checksum: "remcsum"}},
				{Address: at("10.1.0.4:80"), Method: topology.MethodTunnel, Weight: 1, Tunnel: topology.Tunnel{Type: "gre", Checksum: "nocsum"}},
				{Address: at("[fd00::7]:80"), Method: topology.MethodTunnel, Weight: 1, Tunnel: topology.Tunnel{Type: "ipip", Checksum: "nocsum"}},
			},
		},
		{
			Frontend:   render.Frontend{Family: topology.IPv6, Protocol: topology.UDP, Address: at("[fd00::1]:53")},
			Scheduling: render.Scheduling{Scheduler: "rr", Flags: 0b101, OnePacket: true, Engine: "sip", Persistence: render.Persistence{Seconds: 10, PrefixLength: 128}},
		},
		{
			Frontend:   render.Frontend{Family: topology.IPv4, Protocol: topology.SCTP, Address: at("192.0.2.1:9")},
			Scheduling: render.Scheduling{Scheduler: "mh", Flags: 0b010, Persistence: render.Persistence{Seconds: 5, Netmask: netip.MustParseAddr("255.0.255.0")}},
		},
		{
			Frontend:     render.Frontend{Family: topology.IPv6, Mark: 7},
			Scheduling:   render.Scheduling{Scheduler: "wlc", Persistence: render.Persistence{Seconds: 5, PrefixLength: 48}},
			Destinations: []render.Destination{{Address: at("[::102:304]:0"), Method: topology.MethodNAT, Weight: 1}},
		},
		{Frontend: render.Frontend{Family: topology.IPv4, Mark: 4000000000}, Scheduling: render.Scheduling{Scheduler: "rr"}},
	}
	want := `-A -t 192.0.2.1:80 -s sh -p 30 -M 255.255.255.0 -b sh-fallback,sh-port
-a -t 192.0.2.1:80 -r 10.1.0.1:81 -m -w 3
-a -t 192.0.2.1:80 -r 10.1.0.2:80 -g -w 0
-a -t 192.0.2.1:80 -r 10.1.0.3:80 -i -w 1 --tun-type gue --tun-port 6080 --tun-remcsum
-a -t 192.0.2.1:80 -r 10.1.0.4:80 -i -w 1 --tun-type gre --tun-nocsum
-a -t 192.0.2.1:80 -r [fd00::7]:80 -i -w 1 --tun-type ipip
-A -u [fd00::1]:53 -s rr -p 10 --pe sip -o -b flag-1,flag-3
-A --sctp-service 192.0.2.1:9 -s mh -p 5 -M 255.0.255.0 -b mh-port
-A -f 7 -6 -s wlc -p 5 -M 48
-a -f 7 -6 -r [::1.2.3.4]:0 -m -w 1
-A -f -294967296 -s rr
`
	if diff := cmp.Diff(want, string(table.IPVSAdm())); diff != "" {
		t.Errorf("rules (-want +got):\n%s", diff)
	}
}
