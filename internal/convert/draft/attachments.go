package draft

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// These are the schema's defaults.
const (
	TrackInterval = 250 * time.Millisecond
	HookTimeout   = time.Minute
	RulePriority  = 16384
)

// Loopback is where a tracker's check goes unless it has an address.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// routerFields are what one service says for its whole router.
func (f *Floating) routerFields() []*Node {
	if f == nil {
		return nil
	}
	var priorities, trackers, hooks, routes, rules []*Node
	for gateway, priority := range f.Priorities {
		priorities = append(priorities, Number(gateway, priority))
	}
	for _, tracker := range f.Trackers {
		trackers = append(trackers, trackerNode(tracker))
	}
	for _, hook := range f.Hooks {
		hooks = append(hooks, Section(hook.Name, Texts("command", hook.Command), Texts("roles", hook.Roles), Flag("appendState", hook.AppendState, false)))
	}
	routeNames, ruleNames := Names{}, Names{}
	for _, route := range f.HostRoutes {
		routes = append(routes, Section(routeNames.Take(prefixName(route.Prefix, "default")),
			optional("prefix", route.Prefix), optional("via", route.Via), Text("interface", route.Interface), optional("source", route.Source),
			Number("table", route.Table, topology.MainTable), Number("metric", route.Metric, 0)))
	}
	for _, rule := range f.HostRules {
		name := "from-" + prefixName(rule.From, "all")
		if !rule.From.IsValid() {
			name = "to-" + prefixName(rule.To, "all")
		}
		rules = append(rules, Section(ruleNames.Take(name),
			optional("from", rule.From), optional("to", rule.To), Number("table", rule.Table), Number("priority", rule.Priority, RulePriority)))
	}
	return []*Node{
		Section("priorities", priorities...), Section("track", trackers...), Section("hooks", hooks...),
		Section("hostRoutes", routes...), Section("hostRules", rules...),
	}
}

func prefixName(prefix netip.Prefix, everything string) string {
	if prefix.Bits() == 0 {
		return everything
	}
	return prefix.String()
}

func optional[T netip.Addr | netip.Prefix](name string, value T) *Node {
	var none T
	if value == none {
		return nil
	}
	return Text(name, fmt.Sprint(value))
}

func trackerNode(t topology.Tracker) *Node {
	const rise, fall = 2, 2
	fields := []*Node{Number("weight", t.Weight, 0), Flag("invert", t.Invert, false)}
	if c := t.Check; c.Name != "" {
		return Section(t.Name, append(fields, Text(c.Type, c.Name),
			Duration("interval", time.Duration(c.Interval), TrackInterval), Number("rise", c.Rise, rise), Number("fall", c.Fall, fall))...)
	}
	return Section(t.Name, append(fields, checkNode(&t.Check), Text("address", t.Address.String(), Loopback.String()))...)
}
