package vrrp

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func routerOf(vrid, priority uint8, vips ...string) Router {
	r := specOf(0, vrid, vips...).Router
	r.Source, r.Priority, r.Interval = netip.Addr{}, priority, 500*time.Millisecond
	return r
}

func twoHomedHost() host {
	return host{
		"eth0": {up: true, addresses: []linkAddress{leased(time.Second), permanent("192.0.2.7/24"), permanent("192.0.2.1/24"), permanent("2001:db8::1/64"), permanent("fe80::1/64")}},
		"eth1": {up: true, addresses: []linkAddress{permanent("198.51.100.1/24"), {prefix: netip.MustParsePrefix("fe80::2/64"), tentative: true}}},
		"eth2": {},
	}
}

func TestResolve(t *testing.T) {
	ipv6 := func(r *Router) { r.Family, r.VIPs = topology.IPv6, []render.Address{{IP: ip("2001:db8::100")}} }
	for name, c := range map[string]struct {
		edit         func(*Router)
		link, source string
		knowsMembers bool
		obstacle     string
	}{
		"the gateway's interface": {func(*Router) {}, "eth0", "192.0.2.1", true, ""},
		"never from a VIP":        {func(r *Router) { r.Interface, r.Address = "eth0", netip.Addr{} }, "eth0", "192.0.2.7", true, ""},
		"a second interface":      {func(r *Router) { r.Interface = "eth1" }, "eth1", "198.51.100.1", false, ""},
		"ipv6 multicast":          {ipv6, "eth0", "fe80::1", false, ""},
		"ipv6 unicast":            {func(r *Router) { ipv6(r); r.Unicast = true }, "eth0", "2001:db8::1", true, ""},
		"tentative":               {edit: func(r *Router) { ipv6(r); r.Interface = "eth1" }, obstacle: `"eth1" has no link-local ipv6 address`},
		"missing interface":       {edit: func(r *Router) { r.Interface = "eth9" }, obstacle: `interface "eth9" does not exist`},
		"a VIP's interface":       {edit: func(r *Router) { r.VIPs[0].Interface = "eth2" }, obstacle: `interface "eth2" is down`},
		"tracked":                 {edit: func(r *Router) { r.Track = []string{"eth1", "eth2"} }, obstacle: `tracked interface "eth2" is down`},
		"missing address":         {edit: func(r *Router) { r.Address = ip("192.0.2.9") }, obstacle: "no interface holds 192.0.2.9"},
	} {
		t.Run(name, func(t *testing.T) {
			r := routerOf(1, 100, vip4)
			r.Interface, r.VIPs[0].Interface, r.Address = "", "", ip("192.0.2.1")
			r.Members = ips("192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2")
			r.Peers = r.Members
			c.edit(&r)
			s := new(resolver).resolve([]Router{r}, twoHomedHost())[0]
			if expectText(t, s.obstacle, c.obstacle); c.obstacle != "" {
				return
			}
			expect(t, "the obstacle", s.obstacle, "")
			expect(t, "the interface", s.Interface, c.link)
			expect(t, "the VIP's interface", s.VIPs[0].Interface, "eth0")
			expect(t, "the source", s.Source, ip(c.source))
			expect(t, "knowing the members", s.knowsMembers, c.knowsMembers)
			expect(t, "the count of peers", len(s.Peers), 1)
		})
	}
}

func TestARouterKeepsItsInterfaceWhileTheGatewaysAddressIsAway(t *testing.T) {
	r, h := routerOf(1, 100, vip4), twoHomedHost()
	r.Interface, r.Address = "", ip("198.51.100.1")
	var v resolver
	v.resolve([]Router{r}, h)
	h["eth1"].addresses = nil
	s := v.resolve([]Router{r}, h)[0]
	expect(t, "the interface", s.Interface, "eth1")
	expectText(t, s.obstacle, "has no ipv4 address")
}

func TestInvalidRoutersAreRefused(t *testing.T) {
	for want, edit := range map[string]func(*Router){
		"a vrid is":              func(r *Router) { r.VRID = 0 },
		"the family is":          func(r *Router) { r.Family = "" },
		"the version is":         func(r *Router) { r.Version = 0 },
		"a priority is":          func(r *Router) { r.Priority = 255 },
		"version 2 cannot carry": func(r *Router) { r.Version = 2 },
		"an interval of 41s":     func(r *Router) { r.Interval = 41 * time.Second },
		"needs an interface":     func(r *Router) { r.Interface = "" },
		"needs a VIP":            func(r *Router) { r.VIPs = nil },
		"2001:db8::1 is not":     func(r *Router) { r.VIPs[0].IP = ip("2001:db8::1") },
	} {
		r := routerOf(1, 100, vip4)
		edit(&r)
		if _, err := accept([]Router{r}); err == nil {
			t.Errorf("no error for %q", want)
		} else {
			expectText(t, err.Error(), want)
		}
	}
}

func TestIPv6IgnoresThePoolsVersionAndPassword(t *testing.T) {
	r := routerOf(1, 100, "2001:db8::1")
	r.Version, r.PasswordFile = 2, "missing"
	accepted, err := accept([]Router{r})
	if err != nil || !slices.ContainsFunc(accepted, func(r Router) bool { return r.Version == 3 && r.PasswordFile == "" }) {
		t.Errorf("got %+v, %v", accepted, err)
	}
}
