package kernel

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/topology"
)

// ownProtocol marks the agent's routes and rules, so that it deletes no other's. No routing daemon has that number.
const ownProtocol = 118

func ipNetOf(prefix netip.Prefix) *net.IPNet {
	if !prefix.IsValid() {
		return nil
	}
	return netipx.PrefixIPNet(prefix)
}

// SetRoute adds a route or deletes it, and can be repeated. It replaces no other: one with
// a next hop goes before its equals, and one without behind them, as an address's own does.
func (n *Network) SetRoute(ctx context.Context, route topology.HostRoute, wanted bool) error {
	return n.whileOpen(ctx, func() error {
		request := &netlink.Route{
			Dst: ipNetOf(route.Prefix), Gw: route.Via.AsSlice(), Src: route.Source.AsSlice(),
			Table: int(route.Table), Priority: int(route.Metric), Protocol: ownProtocol,
		}
		if !route.Via.IsValid() && route.Prefix.Addr().Is4() {
			request.Scope = netlink.SCOPE_LINK
		}
		if route.Interface != "" {
			link, err := n.links.LinkByName(route.Interface)
			if err != nil {
				return settled(missingInterface(route.Interface), wanted)
			}
			request.LinkIndex = link.Attrs().Index
		}
		switch {
		case !wanted:
			return settled(n.links.RouteDel(request), wanted)
		case route.Via.IsValid():
			return settled(n.links.RouteAddEcmp(request), wanted)
		}
		return settled(n.links.RouteAppend(request), wanted)
	})
}

// SetRule adds a rule or deletes it, and can be repeated.
func (n *Network) SetRule(ctx context.Context, rule topology.HostRule, wanted bool) error {
	request := netlink.NewRule()
	request.Src, request.Dst, request.Table, request.Priority = ipNetOf(rule.From), ipNetOf(rule.To), int(rule.Table), int(rule.Priority)
	request.Family, request.Protocol = addressFamily(cmp.Or(rule.From, rule.To).Addr()), ownProtocol
	return n.whileOpen(ctx, func() error {
		if wanted {
			return settled(n.links.RuleAdd(request), wanted)
		}
		return settled(n.links.RuleDel(request), wanted)
	})
}

// settled drops the error which says that something is already as wanted.
func settled(err error, wanted bool) error {
	isAbsent := errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV)
	if (wanted && errors.Is(err, unix.EEXIST)) || (!wanted && isAbsent) {
		return nil
	}
	return err
}
