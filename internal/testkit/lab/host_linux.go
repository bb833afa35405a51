package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/system/namespace"
)

// Host is a network namespace. It ends with the test that made it.
type Host struct {
	Name string
	// Links acts on the host's interfaces, for what the methods do not cover.
	Links *netlink.Handle

	t         testing.TB
	namespace netns.NsHandle
}

// NewHost makes a host with only lo, which is up. It does not forward, and its
// IPv6 addresses are usable at once. Without root, it calls CannotRun.
func NewHost(t testing.TB, name string) *Host {
	t.Helper()
	host := NewBareHost(t, name)
	host.SetLink("lo", true)
	return host
}

// NewBareHost is NewHost with a lo that has never been up.
func NewBareHost(t testing.TB, name string) *Host {
	t.Helper()
	handle, err := newNamespace()
	if errors.Is(err, fs.ErrPermission) {
		CannotRun(t, "network namespaces need root: use scripts/kernel-tests")
	}
	must(t, err)
	t.Cleanup(func() { handle.Close() })
	links, err := netlink.NewHandleAt(handle, unix.NETLINK_ROUTE)
	must(t, err)
	t.Cleanup(links.Close)

	host := &Host{Name: name, Links: links, t: t, namespace: handle}
	// A new namespace copies its IPv4 settings from the real host.
	host.SetSysctl("net/ipv4/ip_forward", "0")
	for _, scope := range []string{"all", "default"} {
		for _, setting := range []string{"rp_filter", "send_redirects", "arp_ignore", "arp_announce"} {
			host.SetSysctl("net/ipv4/conf/"+scope+"/"+setting, "0")
		}
		host.SetSysctl("net/ipv6/conf/"+scope+"/accept_dad", "0")
	}
	return host
}

func newNamespace() (netns.NsHandle, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	origin, err := netns.Get()
	if err != nil {
		return netns.None(), err
	}
	defer origin.Close()
	created := netns.None()
	// netns.New moves the thread, and Do brings it back.
	err = namespace.Do(origin, func() (err error) {
		created, err = netns.New()
		return err
	})
	return created, err
}

// Path names the host's namespace, for kernel.Open or "nsenter --net".
func (h *Host) Path() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.namespace)
}

// Do calls f inside the host. Sockets and processes that f makes stay inside,
// but goroutines that it starts are outside.
func (h *Host) Do(f func() error) error {
	return namespace.Do(h.namespace, f)
}

// SetSysctl writes a setting, such as "net/ipv4/ip_forward".
func (h *Host) SetSysctl(name, value string) {
	h.t.Helper()
	must(h.t, h.writeSysctl(name, value))
}

func (h *Host) writeSysctl(name, value string) error {
	return h.Do(func() error { return os.WriteFile("/proc/sys/"+name, []byte(value), 0) })
}

// Forward makes the host a router for both families.
func (h *Host) Forward() {
	h.t.Helper()
	h.SetSysctl("net/ipv4/ip_forward", "1")
	h.SetSysctl("net/ipv6/conf/all/forwarding", "1")
}

// Link returns the interface of that name.
func (h *Host) Link(name string) netlink.Link {
	h.t.Helper()
	link, err := h.Links.LinkByName(name)
	if err != nil {
		h.t.Fatalf("interface %s of %s: %v", name, h.Name, err)
	}
	return link
}

// SetLink brings an interface up or down. Going down costs it its routes and
// its IPv6 addresses: Segment.Isolate does not.
func (h *Host) SetLink(name string, up bool) {
	h.t.Helper()
	if up {
		must(h.t, h.Links.LinkSetUp(h.Link(name)))
	} else {
		must(h.t, h.Links.LinkSetDown(h.Link(name)))
	}
}

// AddAddresses adds addresses such as "192.0.2.2/24" to an interface. One with
// no prefix length is a /32 or a /128.
func (h *Host) AddAddresses(name string, addresses ...string) {
	h.t.Helper()
	link := h.Link(name)
	for _, text := range addresses {
		prefix := parsePrefix(text)
		address := &netlink.Addr{IPNet: netipx.PrefixIPNet(prefix)}
		if prefix.Addr().Is6() {
			address.Flags = unix.IFA_F_NODAD
		}
		if err := h.Links.AddrAdd(link, address); err != nil {
			h.t.Fatalf("add %s to %s of %s: %v", text, name, h.Name, err)
		}
		// IPv6 finishes adding an address in the background, even without DAD.
		if prefix.Addr().Is6() {
			Eventually(h.t, func() error { return h.receives(prefix.Addr()) })
		}
	}
}

func (h *Host) receives(ip netip.Addr) error {
	routes, err := h.Links.RouteListFiltered(netlink.FAMILY_V6,
		&netlink.Route{Table: unix.RT_TABLE_LOCAL, Dst: netipx.AddrIPNet(ip)}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_DST)
	if err == nil && len(routes) == 0 {
		return fmt.Errorf("%s has no local route for %s", h.Name, ip)
	}
	return err
}

// Holds reports whether any of the host's interfaces has the address.
func (h *Host) Holds(address string) bool {
	h.t.Helper()
	var all []netlink.Addr
	Eventually(h.t, func() (err error) { // a change interrupts the listing
		all, err = h.Links.AddrList(nil, netlink.FAMILY_ALL)
		return err
	})
	for _, held := range all {
		if ip, _ := netipx.FromStdIP(held.IP); ip == netip.MustParseAddr(address) {
			return true
		}
	}
	return false
}

// Route sends a prefix, or "default", through a router.
func (h *Host) Route(prefix, via string) {
	h.t.Helper()
	route := &netlink.Route{Gw: netip.MustParseAddr(via).AsSlice()}
	if prefix != "default" {
		route.Dst = netipx.PrefixIPNet(parsePrefix(prefix))
	}
	if err := h.Links.RouteReplace(route); err != nil {
		h.t.Fatalf("route %s via %s on %s: %v", prefix, via, h.Name, err)
	}
}

func parsePrefix(text string) netip.Prefix {
	if ip, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(ip, ip.BitLen())
	}
	return netip.MustParsePrefix(text)
}
