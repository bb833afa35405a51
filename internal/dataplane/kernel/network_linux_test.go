//go:build network

package kernel_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

// holder is a host with eth0 on a segment, and its Network open.
type holder struct {
	*lab.Host
	*kernel.Network
	segment *lab.Segment
}

func newHolder(t *testing.T) holder {
	t.Helper()
	segment := lab.NewSegment(t)
	host := segment.NewHost("gateway", "192.0.2.2/24", "2001:db8::2/64")
	network, err := kernel.OpenNetwork(host.Path())
	must(t, err)
	t.Cleanup(func() { must(t, network.Close()) })
	return holder{host, network, segment}
}

func on(name, ip string) render.Address {
	return render.Address{IP: netip.MustParseAddr(ip), Interface: name}
}

func (h holder) expectAddresses(t *testing.T, static, leased []render.Address) {
	t.Helper()
	gotStatic, staticErr := h.StaticAddresses(t.Context())
	gotLeased, leasedErr := h.LeasedAddresses(t.Context())
	must(t, errors.Join(staticErr, leasedErr))
	gotStatic = slices.DeleteFunc(gotStatic, func(a render.Address) bool { return a.IP.IsLoopback() })
	if !slices.Equal(gotStatic, static) || !slices.Equal(gotLeased, leased) {
		t.Errorf("static %v and leased %v, want %v and %v", gotStatic, gotLeased, static, leased)
	}
}

func TestStaticAddressesConvergeAndLeaveOthersAlone(t *testing.T) {
	t.Parallel()
	h := newHolder(t)
	foreign := on("eth0", "192.0.2.9")
	h.AddAddresses("eth0", "192.0.2.9")
	must(t, h.Lease(t.Context(), on("eth0", "192.0.2.100"), time.Hour))
	must(t, h.Lease(t.Context(), on("eth0", "2001:db8::100"), time.Hour))
	for _, desired := range [][]render.Address{
		{on("eth0", "192.0.2.100"), on("eth0", "2001:db8::100")},
		{on("lo", "192.0.2.100"), on("lo", "2001:db8::100")},
		nil,
	} {
		observed, err := h.StaticAddresses(t.Context())
		must(t, err)
		owns := func(a render.Address) bool { return a != foreign && !a.IP.IsLoopback() }
		must(t, h.Apply(t.Context(), reconcile.DiffAddresses(desired, observed, owns)))
		h.expectAddresses(t, append([]render.Address{foreign}, desired...), nil)
	}
}

func TestSubnetAddressesAreNeverChanged(t *testing.T) {
	t.Parallel()
	h := newHolder(t)
	expectError(t, h.Lease(t.Context(), on("eth0", "2001:db8::2"), time.Second), "already has it as 2001:db8::2/64")
	for _, ip := range []string{"192.0.2.2", "2001:db8::2"} {
		must(t, h.Release(t.Context(), on("eth0", ip)))
		if name, err := h.InterfaceOf(t.Context(), netip.MustParseAddr(ip)); name != "eth0" {
			t.Errorf("%s is on %q: %v", ip, name, err)
		}
	}
	_, err := h.InterfaceOf(t.Context(), netip.MustParseAddr("192.0.2.3"))
	expectError(t, err, "no interface holds 192.0.2.3")
}

func TestEachAddressFailureIsReportedAndTheRestApplied(t *testing.T) {
	t.Parallel()
	h := newHolder(t)
	h.Host.SetSysctl("net/ipv6/conf/eth0/disable_ipv6", "1")
	good := on("eth0", "192.0.2.100")
	failures := kernel.Failures(h.Apply(t.Context(), []reconcile.AddressOperation{
		{Address: on("eth9", "192.0.2.101")}, {Address: on("eth0", "2001:db8::100")}, {Address: on("eth9", "192.0.2.101"), Delete: true}, {Address: good},
	}))
	if len(failures) != 2 {
		t.Fatalf("failures: %v", failures)
	}
	expectError(t, failures[0], `no interface "eth9"`)
	expectError(t, failures[1], "disable_ipv6")
	h.expectAddresses(t, []render.Address{good}, nil)
}

func TestLeaseLastsWhileRenewedAndThenExpires(t *testing.T) {
	t.Parallel()
	const lifetime = 2 * time.Second
	for _, ip := range []string{"192.0.2.100", "2001:db8::100"} {
		t.Run(ip, func(t *testing.T) {
			t.Parallel()
			lab.RequirePrograms(t, "ip")
			h, vip := newHolder(t), on("eth0", ip)
			client := h.segment.NewHost("client", "192.0.2.10/24", "2001:db8::10/64")
			h.Serve("tcp", ":80")
			events := h.Start(h.Command("ip", "monitor", "address", "route"))
			lab.Eventually(t, func() error { // until the monitor listens
				must(t, h.Lease(t.Context(), vip, lifetime))
				if !strings.Contains(events.Output(), ip) {
					return errors.New("no event yet")
				}
				return nil
			})
			h.expectAddresses(t, nil, []render.Address{vip})

			conn := client.Dial("tcp", net.JoinHostPort(ip, "80"))
			for end := time.Now().Add(lifetime * 3 / 2); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
				must(t, h.Lease(t.Context(), vip, lifetime))
				_, err := lab.AskOn(conn)
				must(t, err)
			}
			if strings.Contains(events.Output(), "Deleted") {
				t.Error("renewing deleted an address or a route")
			}
			lab.Eventually(t, func() error {
				if h.Holds(ip) {
					return fmt.Errorf("%s has not expired", ip)
				}
				return nil
			})
		})
	}
}

func TestVIPIsNoSourceAddressAndIsReleasedAtOnce(t *testing.T) {
	t.Parallel()
	h := newHolder(t)
	// Each VIP shares more leading bits with the peer than the host's address does.
	backend := h.segment.NewHost("backend", "192.0.2.101/24", "2001:db8::101/64").Serve("tcp", ":80")
	for _, test := range [][3]string{{"192.0.2.100", "192.0.2.101:80", "192.0.2.2"}, {"2001:db8::100", "[2001:db8::101]:80", "2001:db8::2"}} {
		vip := on("eth0", test[0])
		must(t, h.Lease(t.Context(), vip, time.Hour))
		_, err := h.Ask("tcp", test[1])
		if got := backend.LastClient().String(); got != test[2] {
			t.Errorf("the source is %s (%v), want %s", got, err, test[2])
		}
		must(t, errors.Join(h.Release(t.Context(), vip), h.Release(t.Context(), vip)))
		h.expectAddresses(t, nil, nil)
	}
}

func TestSysctlsStayInTheirNamespace(t *testing.T) {
	t.Parallel()
	const name = "net/ipv4/ip_local_port_range"
	h, other, ctx := newHolder(t), newHolder(t), t.Context()
	original, err := other.Sysctl(ctx, name)
	must(t, err)
	for _, want := range []string{original, "2000 3000"} {
		if previous, err := h.Network.SetSysctl(ctx, name, "2000 3000"); previous != want || err != nil {
			t.Errorf("it was %q (%v), want %q", previous, err, want)
		}
	}
	if now, err := other.Sysctl(ctx, name); now != original {
		t.Errorf("another namespace has %q (%v), want %q", now, err, original)
	}
	for bad, words := range map[string]string{
		"net/ipv4/unknown": "no such setting", "net.ipv4.ip_forward": "give a name such as", "net/../net/ipv4/ip_forward": "give a name such as",
	} {
		_, err := h.Sysctl(ctx, bad)
		expectError(t, err, words)
	}
}

func TestAddressesNeedPrivilegeAndAnOpenNetwork(t *testing.T) {
	t.Parallel()
	h, vip := newHolder(t), on("eth0", "192.0.2.100")
	expectNoPrivilege(t, h.Host, func() error { return h.Lease(t.Context(), vip, time.Second) })
	must(t, h.Close())
	if err := h.Lease(t.Context(), vip, time.Second); !errors.Is(err, net.ErrClosed) {
		t.Errorf("once closed: %v", err)
	}
}

func TestOpenSaysWhetherTheKernelHasIPVS(t *testing.T) {
	t.Parallel()
	ipvs, err := kernel.Open(lab.NewHost(t, "gateway").Path())
	if _, absent := os.Stat("/proc/net/ip_vs"); absent == nil {
		must(t, err)
		must(t, ipvs.Close())
	} else if !errors.Is(err, kernel.ErrNoIPVS) {
		t.Errorf("on a kernel without IPVS: %v", err)
	}
}
