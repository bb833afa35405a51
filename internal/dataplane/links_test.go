package dataplane

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestWhichLinksArePublicAndWhichVIPsAreTheHostsOwn(t *testing.T) {
	ip := netip.MustParseAddr
	links := &Links{held: map[netip.Addr]kernel.InterfaceAddress{}}
	for prefix, link := range map[string]string{"192.0.2.2/24": "eth0", "2001:db8::100/64": "eth0", "10.1.0.2/24": "eth1", "198.51.100.2/24": "eth2", "203.0.113.2/24": "eth3"} {
		p := netip.MustParsePrefix(prefix)
		links.held[p.Addr()] = kernel.InterfaceAddress{Prefix: p, Interface: link, Primary: true}
		links.subnets.add(p.Masked(), link)
	}
	plan := &render.HostPlan{
		Gateway:   &render.Gateway{Address: ip("192.0.2.2")},
		Addresses: []render.Address{{IP: ip("10.1.0.254"), Interface: "eth1"}, {IP: ip("198.51.100.9"), Interface: "eth2"}},
	}
	for _, vip := range []string{"192.0.2.2", "203.0.113.2", "2001:db8::100"} {
		plan.Services = append(plan.Services, &render.Service{
			Frontend: render.Frontend{Protocol: topology.TCP, Address: netip.AddrPortFrom(ip(vip), 80)},
			Backends: []render.Backend{{Address: netip.MustParseAddrPort("10.1.0.1:80")}},
		})
	}
	if got := fmt.Sprint(links.Public(plan), links.Closed(plan)); got != "[eth0 eth2 eth3] [2001:db8::100]" {
		t.Errorf("public and closed: %s", got)
	}
}

func TestAVirtualInterfaceCountsAsItsParent(t *testing.T) {
	ip := netip.MustParseAddr
	front := render.Router{VRID: 1, Family: topology.IPv4, VIPs: []render.Address{{IP: ip("192.0.2.100")}}}
	back := render.Router{VRID: 2, Family: topology.IPv4, Interface: "eth1", VIPs: []render.Address{{IP: ip("10.1.0.254"), Interface: "eth1"}}}
	front.VirtualMAC, back.VirtualMAC = true, true
	links := &Links{held: map[netip.Addr]kernel.InterfaceAddress{
		ip("192.0.2.2"): {Interface: "eth0"}, ip("192.0.2.100"): {Interface: front.VirtualInterface()}, ip("10.1.0.254"): {Interface: back.VirtualInterface()},
	}}
	links.subnets.add(netip.MustParsePrefix("192.0.2.0/24"), "eth0")
	links.subnets.add(netip.MustParsePrefix("10.1.0.0/24"), "eth1")
	service := &render.Service{
		Frontend: render.Frontend{Protocol: topology.TCP, Address: netip.MustParseAddrPort("192.0.2.100:80")},
		Backends: []render.Backend{{Address: netip.MustParseAddrPort("10.1.0.1:80")}, {Address: netip.MustParseAddrPort("192.0.2.11:80")}},
	}
	front.Services, back.Services = []string{"web"}, []string{"router"}
	plan := &render.HostPlan{Gateway: &render.Gateway{Address: ip("192.0.2.2")}, Services: []*render.Service{service}, Routers: []render.Router{front, back}}
	d := &Dataplane{plan: plan, links: links, needs: needsOf(links, plan), owned: &model.Owned{}, guarded: families}
	d.planRules(false)
	got := fmt.Sprint(d.rules.public, d.rulesOf(model.ServiceState{Planned: service}).Guard.Backends)
	want := fmt.Sprint([]string{"eth0"}, []render.Address{{IP: ip("192.0.2.11"), Interface: "eth0"}, {IP: ip("192.0.2.11"), Interface: front.VirtualInterface()}})
	if got != want {
		t.Errorf("public links and their backends: %s, want %s", got, want)
	}
}
