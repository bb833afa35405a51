package keepalived

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// part is a tracker, a hook, a route or a rule of one host.
type part[T any] struct {
	*statement
	// name tells which parts of different hosts are meant as one.
	name  string
	value T
}

// attachments joins what the hosts attach to a router. Routes that leave by the VIPs' interface,
// which devices gives for each host, can do without its name.
func (r router) attachments(devices []string) (a topology.Attachments) {
	r.wrapDifferingScripts()
	trackers, hooks := make([][]part[topology.Tracker], len(r)), make([][]part[topology.Hook], len(r))
	routes, rules := make([][]part[topology.HostRoute], len(r)), make([][]part[topology.HostRule], len(r))
	for i, in := range r {
		for _, t := range in.trackers {
			value := t.resolve(in.host)
			value.Name = ""
			trackers[i] = append(trackers[i], part[topology.Tracker]{t.entry, cmp.Or(t.Name, t.Check.Name), value})
		}
		trackers[i] = sumWeights(trackers[i])
		for _, h := range in.hooks {
			hooks[i] = append(hooks[i], part[topology.Hook]{h.statement, h.name, h.resolve(in.host)})
		}
		for _, route := range in.routes {
			if route.value.Interface == devices[i] && (!route.value.Via.IsValid() || !allEqual(devices)) {
				route.value.Interface = ""
			}
			route.name = fmt.Sprint(route.value.Prefix, route.value.Table, route.value.Metric)
			routes[i] = append(routes[i], route)
		}
		for _, rule := range in.rules {
			rule.name = fmt.Sprint(rule.value.Family(), rule.value.Priority)
			rules[i] = append(rules[i], rule)
		}
	}
	trackerNames, hookNames := draft.Names{}, draft.Names{}
	for _, t := range join(trackers) {
		t.value.Name = trackerNames.Take(t.name)
		a.Trackers = append(a.Trackers, t.value)
	}
	for _, h := range join(hooks) {
		h.value.Name = hookNames.Take(h.name)
		a.Hooks = append(a.Hooks, h.value)
	}
	for _, route := range join(routes) {
		a.HostRoutes = append(a.HostRoutes, route.value)
	}
	for _, rule := range join(rules) {
		a.HostRules = append(a.HostRules, rule.value)
	}
	return a
}

// join returns the parts of the first host, and those of the others that are new. One that some host lacks is a loss.
func join[T any](hosts [][]part[T]) (joined []part[T]) {
	for _, parts := range hosts {
		earlier := joined
		for _, p := range parts {
			isEqual := func(other part[T]) bool { return reflect.DeepEqual(other.value, p.value) }
			isLacking := slices.ContainsFunc(hosts, func(others []part[T]) bool { return !slices.ContainsFunc(others, isEqual) })
			if slices.ContainsFunc(earlier, isEqual) {
				continue
			}
			const fix = "make the files agree, or move it to that gateway's host layer"
			if i := slices.IndexFunc(earlier, func(other part[T]) bool { return other.name == p.name }); i >= 0 && isLacking {
				p.report.Losef(p.at, "this differs from host to host, and the first file's is kept").Note(earlier[i].at, "the first is here").Fix(fix)
				continue
			}
			hasRival := func(others []part[T]) bool {
				return slices.ContainsFunc(others, func(other part[T]) bool { return other.name == p.name && !isEqual(other) })
			}
			if isLacking && !slices.ContainsFunc(hosts, hasRival) {
				p.report.Losef(p.at, "only some of the files have this, and the other hosts will have it too").Fix(fix)
			}
			joined = append(joined, p)
		}
	}
	return joined
}

// wrapDifferingScripts lets each host run a command of its own, from a script whose name they share.
func (r router) wrapDifferingScripts() {
	byName := map[string][]*script{}
	for _, in := range r {
		for _, t := range in.trackers {
			if t.script != nil {
				byName["tracker "+t.Name] = append(byName["tracker "+t.Name], t.script)
			}
		}
		for _, h := range in.hooks {
			byName["hook "+h.name] = append(byName["hook "+h.name], h.script)
		}
	}
	for _, scripts := range byName {
		if slices.ContainsFunc(scripts, func(s *script) bool { return !s.isLike(scripts[0]) }) {
			for _, s := range scripts {
				s.differs, s.wrapper = true, scripts[0].wrapper
			}
		}
	}
}

func allEqual(texts []string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return text != texts[0] })
}
