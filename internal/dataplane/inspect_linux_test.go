//go:build network

package dataplane_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestOnlyChangesToLinksInUseCallForAResync(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ip", "nft")
	ip, host := netip.MustParseAddr, lab.NewSegment(t).NewHost("gw", "192.0.2.2/24", "192.0.2.200")
	static := render.Address{IP: ip("192.0.2.200"), Interface: "eth0"}
	service := &render.Service{
		Frontend: render.Frontend{Family: topology.IPv4, Protocol: topology.TCP, Address: netip.MustParseAddrPort("192.0.2.100:80")},
		Backends: []render.Backend{{Address: netip.MustParseAddrPort("10.1.0.1:80"), Method: topology.MethodNAT}},
	}
	router := render.Router{VRID: 51, Family: topology.IPv4, VIPs: []render.Address{{IP: ip("192.0.2.100")}, {IP: ip("2001:db8::100")}}}
	router.VirtualMAC = true
	plan := &render.HostPlan{
		Gateway:  &render.Gateway{Address: ip("192.0.2.2"), SyncInterface: "sync0"},
		Services: []*render.Service{service}, Addresses: []render.Address{static}, Routers: []render.Router{router},
	}
	// The record says that forwarding is the agent's, and so guarded.
	host.Forward()
	owned := &model.Owned{Addresses: plan.Addresses, Forwarding: []topology.Family{topology.IPv4}}
	network, err := kernel.OpenNetwork(host.Path())
	if err != nil {
		t.Fatal(err)
	}
	defer network.Close()
	var plane *dataplane.Dataplane
	if err := host.Do(func() (err error) {
		plane, err = dataplane.New(dataplane.Options{}, network, owned)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	defer plane.Close()
	inspectAndResync := func() (drifted, linksChanged bool) {
		_ = host.Do(func() error {
			drifted, linksChanged = plane.Inspect(t.Context())
			plane.Update(t.Context(), model.Update{Plan: plan, Resync: true, Services: []model.ServiceState{{Frontend: service.Frontend, Planned: service}}})
			return nil
		})
		return drifted, linksChanged
	}
	inspectAndResync()

	virtual := router.VirtualInterface()
	const lease = "ip address replace 192.0.2.100/32 dev eth0 valid_lft 9 preferred_lft 9; ip address replace 2001:db8::100/128 dev eth0 valid_lft 9 preferred_lft 0 nodad noprefixroute;"
	for _, step := range []struct{ script, want string }{
		{lease + lease + "ip address del 192.0.2.100/32 dev eth0", ""},
		{"ip address replace 192.0.2.2/24 dev eth0 valid_lft 999 preferred_lft 999", ""},
		{"ip link add pod0 up type veth peer pod1; ip address add 10.7.0.1/24 dev pod0; ip route add 10.8.0.0/24 dev pod0; ip link del pod0", ""},
		{"ip link add " + virtual + " up type veth peer other0; ip link set " + virtual + " down", ""},
		{"ip address del 192.0.2.200/32 dev eth0", "drift"},
		{"ip link add inner up type veth peer outer; ip link set outer up", ""},
		{"ip route add default dev outer", "links"},
		{"ip address add 10.1.0.254/24 dev inner", "links"},
		{"ip link add sync0 type veth peer sync1", "links"},
		{"ip link set sync0 name other", "links"},
		{"ip link del " + virtual, "links"},
	} {
		host.Run("sh", "-ec", step.script)
		drifted, linksChanged := inspectAndResync()
		if drifted != (step.want == "drift") || linksChanged != (step.want == "links") {
			t.Errorf("after %q: drifted %t, links changed %t", step.script, drifted, linksChanged)
		}
	}
	guarded := host.Run("nft", "list set inet vipsmith guarded_links")
	for _, link := range []string{"eth0", "outer", virtual} {
		if !strings.Contains(guarded, `"`+link+`"`) {
			t.Errorf("%s is not guarded:\n%s", link, guarded)
		}
	}
}
