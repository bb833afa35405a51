package lab

import (
	"github.com/vishvananda/netlink"
)

// AcceptDirect makes the host a backend for direct routing: it holds the VIPs
// on lo, and never claims them in ARP.
func (h *Host) AcceptDirect(vips ...string) {
	h.t.Helper()
	h.SetSysctl("net/ipv4/conf/all/arp_ignore", "1")
	h.SetSysctl("net/ipv4/conf/all/arp_announce", "2")
	h.AddAddresses("lo", vips...)
}

// AcceptIPIP is AcceptDirect for a backend that gets its packets wrapped in IP,
// with either family inside either family. It needs the tunnel modules, which
// the guest kernel has.
func (h *Host) AcceptIPIP(vips ...string) {
	h.t.Helper()
	h.AcceptDirect(vips...)
	// An external tunnel takes packets from any sender. Protocol 0 takes both families.
	h.addTunnel(&netlink.Iptun{LinkAttrs: netlink.LinkAttrs{Name: "four-in-four"}, FlowBased: true})
	h.addTunnel(&netlink.Ip6tnl{LinkAttrs: netlink.LinkAttrs{Name: "any-in-six"}, FlowBased: true})
	if _, err := h.Links.LinkByName("sit0"); err != nil {
		// Asking for any such tunnel loads the module, which makes sit0.
		h.addTunnel(&netlink.Sittun{LinkAttrs: netlink.LinkAttrs{Name: "six-in-four"}, Remote: []byte{127, 0, 0, 1}})
	}
	h.SetLink("sit0", true)
}

func (h *Host) addTunnel(tunnel netlink.Link) {
	h.t.Helper()
	if err := h.Links.LinkAdd(tunnel); err != nil {
		h.t.Fatalf("add a tunnel of type %s to %s: %v", tunnel.Type(), h.Name, err)
	}
	h.SetLink(tunnel.Attrs().Name, true)
}
