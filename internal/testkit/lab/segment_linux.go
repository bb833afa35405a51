package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/vishvananda/netlink"
)

const (
	bridgeName = "switch"
	// The kernel delays a veth's carrier by up to a second when both of its ends
	// have the same index, so ports get indexes that no host reaches.
	firstPortIndex = 1000
)

// Segment is one broadcast domain: a bridge in a namespace of its own.
type Segment struct {
	inside *Host
	ports  map[*Host]netlink.Link
}

// NewSegment makes a segment with no hosts.
func NewSegment(t testing.TB) *Segment {
	t.Helper()
	inside := NewHost(t, "segment")
	inside.SetSysctl("net/ipv6/conf/default/disable_ipv6", "1")
	for _, setting := range []string{"bridge-nf-call-iptables", "bridge-nf-call-ip6tables"} {
		// Where br_netfilter is loaded, it would inspect what a switch just passes on.
		if err := inside.writeSysctl("net/bridge/"+setting, "0"); !errors.Is(err, fs.ErrNotExist) {
			must(t, err)
		}
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
	bridge.Name = bridgeName
	must(t, inside.Links.LinkAdd(bridge))
	inside.SetLink(bridgeName, true)
	return &Segment{inside: inside, ports: map[*Host]netlink.Link{}}
}

// NewHost makes a host whose eth0 is on the segment.
func (s *Segment) NewHost(name string, addresses ...string) *Host {
	s.inside.t.Helper()
	host := NewHost(s.inside.t, name)
	s.Join(host, "eth0", addresses...)
	return host
}

// Join gives a host a new interface on the segment, with addresses such as
// "192.0.2.2/24" and "2001:db8::2/64". It returns once traffic can pass.
func (s *Segment) Join(host *Host, name string, addresses ...string) {
	t := s.inside.t
	t.Helper()
	if s.ports[host] != nil {
		t.Fatalf("%s is already on this segment", host.Name)
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.Index = fmt.Sprintf("port%d", len(s.ports)), firstPortIndex+len(s.ports)
	port := netlink.NewVeth(attributes)
	port.PeerName, port.PeerNamespace = name, netlink.NsFd(host.namespace)
	must(t, s.inside.Links.LinkAdd(port))
	s.ports[host] = port
	s.Reconnect(host)
	s.inside.SetLink(port.Name, true)
	host.SetLink(name, true)
	Eventually(t, func() error {
		if s.inside.Link(port.Name).Attrs().OperState != netlink.OperUp || host.Link(name).Attrs().OperState != netlink.OperUp {
			return fmt.Errorf("%s of %s has no carrier", name, host.Name)
		}
		return host.hasLinkLocal(name)
	})
	host.AddAddresses(name, addresses...)
}

func (h *Host) hasLinkLocal(name string) error {
	addresses, err := h.Links.AddrList(h.Link(name), netlink.FAMILY_V6)
	if err != nil {
		return err
	}
	if len(addresses) == 0 {
		return fmt.Errorf("%s of %s has no link-local address", name, h.Name)
	}
	return h.receives(parsePrefix(addresses[0].IP.String()).Addr())
}

// Isolate drops every frame to and from a host, which still sees a carrier.
func (s *Segment) Isolate(host *Host) {
	s.inside.t.Helper()
	must(s.inside.t, s.inside.Links.LinkSetNoMaster(s.ports[host]))
}

// Reconnect undoes Isolate.
func (s *Segment) Reconnect(host *Host) {
	s.inside.t.Helper()
	must(s.inside.t, s.inside.Links.LinkSetMaster(s.ports[host], s.inside.Link(bridgeName)))
}
