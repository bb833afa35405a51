package keepalivedconf

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// notifier is an instance or a sync group, which has one script for each role and one for all.
type notifier struct {
	// kind and name are the first arguments that keepalived adds for the latter.
	kind, name string
	lines      map[string]string
}

func newNotifier(kind, name string) *notifier {
	return &notifier{kind, name, map[string]string{}}
}

func (c *config) notifyLines(n *notifier) {
	for _, keyword := range slices.Sorted(maps.Keys(n.lines)) {
		c.line("%s", n.lines[keyword])
	}
}

// placeHooks gives a router's hooks to its instance or, where that has no room, to its group, which may be nil.
func (c *config) placeHooks(router *render.Router, instance, group *notifier) {
	for _, hook := range router.Hooks {
		c.subject = fmt.Sprintf("hook %q of service %q", hook.Name, hook.Service)
		if time.Duration(hook.Timeout) != draft.HookTimeout {
			c.lose("hooks.timeout: keepalived lets a script run for ever")
		}
		if c.placeAsNotify(router, hook, instance) || c.placeAsNotify(router, hook, group) {
			continue
		}
		for _, role := range []string{"master", "backup", "fault", "stop"} {
			if len(hook.Roles) == 0 || slices.Contains(hook.Roles, role) {
				c.placeForRole(router, hook, role, instance, group)
			}
		}
	}
}

// placeAsNotify takes a hook that expects the very arguments that keepalived adds, and gives the notifier the name in them.
func (c *config) placeAsNotify(router *render.Router, hook topology.Hook, n *notifier) bool {
	end := len(hook.Command) - 2
	if n == nil || n.lines["notify"] != "" || !hook.AppendState || len(hook.Roles) > 0 || end < 1 || hook.Command[end] != n.kind {
		return false
	}
	name := hook.Command[end+1]
	key := [2]string{n.kind, name}
	if name != n.name && (name != draft.Name(name) || c.notifierNames[key]) {
		return false
	}
	line, refusal := c.programLine("notify", c.hookVariables(router, hook), hook.Command[:end])
	if refusal == "" {
		n.name, n.lines["notify"], c.notifierNames[key] = name, line, true
	}
	return refusal == ""
}

func (c *config) placeForRole(router *render.Router, hook topology.Hook, role string, notifiers ...*notifier) {
	keyword, command, priority := "notify_"+role, hook.Command, fmt.Sprint(c.plan.PriorityOf(router))
	if hook.AppendState {
		command = slices.Concat(command, []string{strings.ToUpper(role), priority})
	}
	line, refusal := c.programLine(keyword, append(c.hookVariables(router, hook), "VIPSMITH_ROLE="+role, "VIPSMITH_PRIORITY="+priority), command)
	free := slices.IndexFunc(notifiers, func(n *notifier) bool { return n != nil && n.lines[keyword] == "" })
	switch {
	case refusal != "":
		c.lose("hooks.command: the hook is left out, because " + refusal)
	case free < 0:
		c.lose("hooks: keepalived runs one script for each role, so only the first hook does")
	default:
		notifiers[free].lines[keyword] = line
	}
}

func (c *config) hookVariables(router *render.Router, hook topology.Hook) []string {
	vips := make([]string, len(router.VIPs))
	for i, vip := range router.VIPs {
		vips[i] = vip.IP.String()
	}
	variables := []string{"VIPSMITH_SERVICE=" + hook.Service, fmt.Sprint("VIPSMITH_VRID=", router.VRID)}
	if all := strings.Join(vips, " "); len(all) <= maxDirective/2 {
		return append(variables, "VIPSMITH_VIPS="+all)
	}
	c.lose("hooks: VIPSMITH_VIPS is too long for a line of keepalived's")
	return variables
}
