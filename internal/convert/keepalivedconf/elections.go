package keepalivedconf

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// syncGroup is one with several routers. keepalived refuses a group of one, which would change nothing.
type syncGroup struct {
	*notifier
	routers   []*render.Router
	instances []string
}

func (c *config) syncGroups() map[string]*syncGroup {
	groups := map[string]*syncGroup{}
	for i := range c.plan.Routers {
		router := &c.plan.Routers[i]
		if groups[router.SyncGroup] == nil {
			groups[router.SyncGroup] = &syncGroup{notifier: newNotifier("GROUP", router.SyncGroup)}
		}
		groups[router.SyncGroup].routers = append(groups[router.SyncGroup].routers, router)
		c.notifierNames[[2]string{"GROUP", router.SyncGroup}], c.notifierNames[[2]string{"INSTANCE", instanceName(router)}] = true, true
	}
	maps.DeleteFunc(groups, func(name string, group *syncGroup) bool { return name == "" || len(group.routers) == 1 })
	return groups
}

// routers lists a group's trackers in the group, since keepalived drops the weights of a member's.
func (c *config) routers() {
	groups := c.syncGroups()
	for i := range c.plan.Routers {
		router := &c.plan.Routers[i]
		own, lists := newNotifier("INSTANCE", instanceName(router)), tracked{}
		if group := groups[router.SyncGroup]; group != nil {
			c.placeHooks(router, own, group.notifier)
			group.instances = append(group.instances, own.name)
		} else {
			lists = c.defineTrackers([]*render.Router{router})
			c.placeHooks(router, own, nil)
		}
		c.subject = fmt.Sprintf("pool %q", router.Pool)
		c.block("vrrp_instance "+own.name, func() {
			c.instance(router, lists)
			c.notifyLines(own)
		})
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group := groups[name]
		lists := c.defineTrackers(group.routers)
		c.block("vrrp_sync_group "+group.name, func() {
			c.list("group", group.instances)
			c.trackLists(lists)
			c.notifyLines(group.notifier)
		})
	}
}

// startupDelay is the longest of any router, since keepalived has one for all.
func startupDelay(plan *render.HostPlan) (longest topology.Duration) {
	for i := range plan.Routers {
		longest = max(longest, plan.Routers[i].StartupDelay)
	}
	return longest
}

func (c *config) election(router *render.Router) {
	const maxPreemptDelay = 1000 * time.Second
	if !router.Preempt {
		c.line("nopreempt")
	} else if delay := time.Duration(router.PreemptDelay); delay > 0 {
		c.line("preempt_delay %s", seconds(min(delay, maxPreemptDelay)))
		if delay > maxPreemptDelay {
			c.lose("preemptDelay: keepalived takes at most 1000 s")
		}
	}
	if router.StartupDelay != c.startup {
		c.lose("startupDelay: keepalived has one for all routers, so the longest applies")
	}
	if !router.NoYield && len(router.Peers) > 0 && slices.ContainsFunc(router.Services, func(name string) bool { return c.checked[name] }) {
		c.lose("yield: keepalived keeps the VIPs when it reaches no backend")
	}
	if router.VirtualMAC {
		c.line("use_vmac")
	}
	if router.VirtualMAC && router.Unicast && len(router.Peers) > 0 {
		c.line("vmac_xmit_base")
	}
	c.garp(router.GARP)
}

func (c *config) garp(garp topology.GARP) {
	if garp == (topology.GARP{}) {
		return
	}
	delay := wholeSeconds(garp.Delay)
	if delay != time.Duration(garp.Delay) {
		c.lose("garp.delay: keepalived takes only whole seconds")
	}
	if delay > 0 {
		c.line("garp_master_delay %s", seconds(delay))
	}
	c.line("garp_master_repeat %d", garp.Repeat)
	c.line("garp_master_refresh %s", seconds(time.Duration(garp.Refresh)))
	c.line("garp_master_refresh_repeat %d", garp.Repeat)
}

// checkedServices names those that can be left with no backend on one gateway alone.
func checkedServices(plan *render.HostPlan) map[string]bool {
	checked := map[string]bool{}
	for _, service := range plan.Services {
		if slices.ContainsFunc(service.Backends, func(b render.Backend) bool { return service.CheckOf(&b) != nil }) {
			checked[service.Name] = true
		}
	}
	return checked
}
