package keepalivedconf

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// defaultInterface is what keepalived assumes too.
const defaultInterface = "eth0"

// interfaces returns the word for each of some interfaces, by their names in the plan.
func (c *config) interfaces(addresses []render.Address, more ...string) map[string]string {
	for _, address := range addresses {
		more = append(more, address.Interface)
	}
	words := map[string]string{}
	for _, name := range more {
		if words[name] != "" {
			continue
		}
		word, ok := quoteName(name)
		if name == "" {
			c.lose(fmt.Sprintf("interface: keepalived cannot find the one that holds %s, so %s stands in; set the gateway's interface", c.plan.Gateway.Address, defaultInterface))
		} else if !ok {
			c.lose(fmt.Sprintf("interface: keepalived cannot read the name %q, so %s stands in", name, defaultInterface))
		}
		words[name] = cmp.Or(word, defaultInterface)
	}
	return words
}

func (c *config) addresses(keyword string, addresses []render.Address, interfaces map[string]string, bits map[netip.Addr]int) {
	var lines []string
	for _, address := range addresses {
		lines = append(lines, fmt.Sprintf("%s/%d dev %s", address.IP, cmp.Or(bits[address.IP], address.IP.BitLen()), interfaces[address.Interface]))
	}
	c.list(keyword, lines)
}

func (c *config) staticAddresses() {
	c.subject = "static VIPs"
	c.addresses("static_ipaddress", c.plan.Addresses, c.interfaces(c.plan.Addresses), nil)
	c.staticAttachments()
}

func instanceName(router *render.Router) string {
	return fmt.Sprintf("%s_%s_%d", router.Pool, router.Family, router.VRID)
}

func (c *config) list(keyword string, lines []string) {
	if len(lines) == 0 {
		return
	}
	c.block(keyword, func() {
		for _, line := range lines {
			c.line("%s", line)
		}
	})
}

func (c *config) instance(router *render.Router, lists tracked) {
	interfaces := c.interfaces(router.VIPs, router.Interface)
	c.line("state BACKUP")
	c.line("interface %s", interfaces[router.Interface])
	c.line("version %d", router.Version)
	c.line("virtual_router_id %d", router.VRID)
	c.line("priority %d", c.plan.PriorityOf(router))
	c.line("advert_int %s", seconds(time.Duration(router.Interval)))
	c.election(router)
	if router.PasswordFile != "" {
		c.lose(fmt.Sprintf("passwordFile: keepalived needs the password itself; add an authentication block with the one in %s", router.PasswordFile))
	}
	if router.Unicast {
		c.unicast(router)
	}
	c.track(interfaces[router.Interface], lists)
	c.trackLists(lists)
	bits, routes := prefixesOf(router)
	listed, unlisted := splitVIPs(router)
	if len(listed) == 0 {
		c.lose("unlisted: keepalived must advertise an address, so it lists the first")
		listed, unlisted = unlisted[:1], unlisted[1:]
	}
	c.addresses("virtual_ipaddress", listed, interfaces, bits)
	c.addresses("virtual_ipaddress_excluded", unlisted, interfaces, bits)
	c.routes("virtual_routes", routes, router.VIPs)
	c.rules("virtual_rules", router.HostRules)
}

func (c *config) unicast(router *render.Router) {
	var peers []string
	for _, peer := range router.Peers {
		peers = append(peers, peer.Address.String())
	}
	if len(peers) == 0 {
		c.lose("unicast: with no peer, keepalived sends to the multicast group")
		return
	}
	source := c.plan.Gateway.Address
	if router.Family == topology.IPv6 {
		source = c.plan.Gateway.Address6
	}
	c.line("unicast_src_ip %s", source)
	c.list("unicast_peer", peers)
}

// track leaves out the router's own interface, which keepalived refuses to track twice.
func (c *config) track(own string, lists tracked) {
	for _, name := range c.plan.Gateway.Track {
		if word, ok := quoteName(name); !ok {
			c.lose(fmt.Sprintf("track: keepalived cannot read the name %q", name))
		} else if word != own && !slices.Contains(lists["track_interface"], word) {
			lists["track_interface"] = append(lists["track_interface"], word)
		}
	}
}

// splitVIPs lists the very addresses that the agent would advertise, because
// keepalived ignores a peer whose list differs. The others follow unlisted.
func splitVIPs(router *render.Router) (listed, unlisted []render.Address) {
	const maxIPv4, maxIPv6 = 255, 89
	room := maxIPv6
	if router.Family == topology.IPv4 {
		room = maxIPv4
	}
	for _, vip := range router.VIPs {
		if len(listed) < room && !slices.Contains(router.Unlisted, vip.IP) {
			listed = append(listed, vip)
		} else {
			unlisted = append(unlisted, vip)
		}
	}
	if router.Family == topology.IPv4 {
		return listed, unlisted
	}
	if i := slices.IndexFunc(listed, func(vip render.Address) bool { return vip.IP.IsLinkLocalUnicast() }); i >= 0 {
		return slices.Concat(listed[i:], listed[:i]), unlisted
	}
	if len(listed) == maxIPv6 {
		// keepalived has no room for a link-local address, and the agent copies that.
		return listed, unlisted
	}
	linkLocal := netip.MustParseAddr(fmt.Sprintf("fe80::200:5eff:fe00:2%02x", router.VRID))
	return slices.Concat([]render.Address{{IP: linkLocal, Interface: router.Interface}}, listed), unlisted
}
