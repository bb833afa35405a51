package keepalivedconf

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// prefixesOf takes out the routes that the kernel adds by itself for a VIP with a prefix length.
// As a route of keepalived's, one that the host has already would be deleted with the VIP.
func prefixesOf(router *render.Router) (bits map[netip.Addr]int, others []topology.HostRoute) {
	bits = map[netip.Addr]int{}
	for _, route := range router.HostRoutes {
		_, isTaken := bits[route.Source]
		isImplied := route == topology.HostRoute{Prefix: route.Prefix, Interface: route.Interface, Source: route.Source, Table: topology.MainTable} &&
			slices.Contains(router.VIPs, render.Address{IP: route.Source, Interface: route.Interface}) &&
			route.Prefix.Contains(route.Source) && route.Prefix.Bits() > 0 && !route.Prefix.IsSingleIP()
		if isImplied && !isTaken {
			bits[route.Source] = route.Prefix.Bits()
		} else {
			others = append(others, route)
		}
	}
	return bits, others
}

// routes leaves the tracking of their interfaces to track_interface, as the agent does. The VIPs' own is tracked in any case.
func (c *config) routes(keyword string, routes []topology.HostRoute, vips []render.Address) {
	var lines []string
	for _, route := range routes {
		isOwn := slices.ContainsFunc(vips, func(vip render.Address) bool { return vip.Interface == route.Interface })
		if route.Interface != "" || !route.Via.IsValid() {
			route.Interface = c.interfaces(nil, route.Interface)[route.Interface]
		}
		line := route.String()
		if !isOwn || route.Interface == "" {
			line += " no_track"
		}
		lines = append(lines, line)
	}
	c.list(keyword, distinct(lines))
}

func (c *config) rules(keyword string, rules []topology.HostRule) {
	lines := make([]string, len(rules))
	for i, rule := range rules {
		lines[i] = rule.String()
	}
	c.list(keyword, distinct(lines))
}

// distinct keeps the order. Services of one router may ask for the same route.
func distinct(lines []string) (kept []string) {
	for _, line := range lines {
		if !slices.Contains(kept, line) {
			kept = append(kept, line)
		}
	}
	return kept
}

func (c *config) staticAttachments() {
	var all topology.Attachments
	for _, t := range c.plan.Tracked {
		c.subject = fmt.Sprintf("service %q", t.Service)
		if len(t.Trackers)+len(t.Hooks) > 0 {
			c.lose("track, notify and hooks: keepalived always holds a static VIP, and runs no script for it")
		}
		all.HostRoutes, all.HostRules = append(all.HostRoutes, t.HostRoutes...), append(all.HostRules, t.HostRules...)
	}
	c.subject = "static VIPs"
	c.routes("static_routes", all.HostRoutes, c.plan.Addresses)
	c.rules("static_rules", all.HostRules)
}
