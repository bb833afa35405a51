package keepalivedconf

import (
	"cmp"
	"fmt"
	"maps"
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

func (c *config) addresses(keyword string, addresses []render.Address, interfaces map[string]string) {
	var lines []string
	for _, address := range addresses {
		lines = append(lines, fmt.Sprintf("%s/%d dev %s", address.IP, address.IP.BitLen(), interfaces[address.Interface]))
	}
	c.list(keyword, lines)
}

func (c *config) staticAddresses() {
	c.subject = "static VIPs"
	c.addresses("static_ipaddress", c.plan.Addresses, c.interfaces(c.plan.Addresses))
}

func instanceName(router *render.Router) string {
	return fmt.Sprintf("%s_%s_%d", router.Pool, router.Family, router.VRID)
}

func (c *config) routers() {
	groups := map[string][]string{}
	for i := range c.plan.Routers {
		router := &c.plan.Routers[i]
		c.subject = fmt.Sprintf("pool %q", router.Pool)
		c.block("vrrp_instance "+instanceName(router), func() { c.instance(router) })
		groups[router.SyncGroup] = append(groups[router.SyncGroup], instanceName(router))
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		// keepalived refuses a group of one, which would change nothing.
		if name != "" && len(groups[name]) > 1 {
			c.block("vrrp_sync_group "+name, func() { c.list("group", groups[name]) })
		}
	}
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

func (c *config) instance(router *render.Router) {
	interfaces := c.interfaces(router.VIPs, router.Interface)
	c.line("state BACKUP")
	c.line("interface %s", interfaces[router.Interface])
	c.line("version %d", router.Version)
	c.line("virtual_router_id %d", router.VRID)
	c.line("priority %d", c.plan.Gateway.Priority)
	c.line("advert_int %s", seconds(time.Duration(router.Interval)))
	if !router.Preempt {
		c.line("nopreempt")
	}
	if router.PasswordFile != "" {
		c.lose(fmt.Sprintf("passwordFile: keepalived needs the password itself; add an authentication block with the one in %s", router.PasswordFile))
	}
	if router.Unicast {
		c.unicast(router)
	}
	c.track(interfaces[router.Interface])
	listed, unlisted := splitVIPs(router)
	c.addresses("virtual_ipaddress", listed, interfaces)
	c.addresses("virtual_ipaddress_excluded", unlisted, interfaces)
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
func (c *config) track(own string) {
	var tracked []string
	for _, name := range c.plan.Gateway.Track {
		if word, ok := quoteName(name); !ok {
			c.lose(fmt.Sprintf("track: keepalived cannot read the name %q", name))
		} else if word != own && !slices.Contains(tracked, word) {
			tracked = append(tracked, word)
		}
	}
	c.list("track_interface", tracked)
}

// splitVIPs lists the very addresses that the agent would advertise, because
// keepalived ignores a peer whose list differs. The others follow unlisted.
func splitVIPs(router *render.Router) (listed, unlisted []render.Address) {
	const maxIPv4, maxIPv6 = 255, 89
	if router.Family == topology.IPv4 {
		end := min(len(router.VIPs), maxIPv4)
		return router.VIPs[:end], router.VIPs[end:]
	}
	end := min(len(router.VIPs), maxIPv6)
	listed, unlisted = router.VIPs[:end], router.VIPs[end:]
	if i := slices.IndexFunc(listed, func(vip render.Address) bool { return vip.IP.IsLinkLocalUnicast() }); i >= 0 {
		return slices.Concat(listed[i:], listed[:i]), unlisted
	}
	if end == maxIPv6 {
		// keepalived has no room for a link-local address, and the agent copies that.
		return listed, unlisted
	}
	linkLocal := netip.MustParseAddr(fmt.Sprintf("fe80::200:5eff:fe00:2%02x", router.VRID))
	return slices.Concat([]render.Address{{IP: linkLocal, Interface: router.Interface}}, listed), unlisted
}
