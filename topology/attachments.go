package topology

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Attachments are what goes with holding a VIP.
type Attachments struct {
	Trackers   []Tracker   `json:"track,omitempty"`
	Hooks      []Hook      `json:"hooks,omitempty"`
	HostRoutes []HostRoute `json:"hostRoutes,omitempty"`
	HostRules  []HostRule  `json:"hostRules,omitempty"`
}

// Count returns how many there are of all kinds.
func (a *Attachments) Count() int {
	return len(a.Trackers) + len(a.Hooks) + len(a.HostRoutes) + len(a.HostRules)
}

// Tracker is something on the gateway that a VIP depends on.
type Tracker struct {
	Name string `json:"name"`
	// Check also stands for the other kinds, with the kind as its type.
	Check Check `json:"check"`
	// Address is zero for those.
	Address netip.Addr `json:"address,omitzero"`
	Weight  int        `json:"weight,omitzero"`
	Invert  bool       `json:"invert,omitzero"`
}

// Describe says what the tracker looks at, as in `process "haproxy"`.
func (t *Tracker) Describe() string {
	text := fmt.Sprintf("%s %q", t.Check.Type, t.Check.Name)
	switch {
	case t.Check.Type == "exec":
		text = fmt.Sprintf("program %q", t.Check.Command[0])
	case t.Check.Name != "":
	case t.Check.Port != 0:
		text = fmt.Sprintf("%s %s%s", t.Check.Type, netip.AddrPortFrom(t.Address, t.Check.Port), t.Check.Path)
	default:
		text = fmt.Sprintf("%s %s", t.Check.Type, t.Address)
	}
	if t.Invert {
		return "not " + text
	}
	return text
}

// Hook is a program that runs on a change of role. A service's notify is one of that name.
type Hook struct {
	Service string   `json:"service"`
	Name    string   `json:"name"`
	Command []string `json:"command"`
	// Roles is empty for all.
	Roles       []string `json:"roles,omitempty"`
	Timeout     Duration `json:"timeout"`
	AppendState bool     `json:"appendState,omitzero"`
}

// MainTable is the kernel's usual routing table.
const MainTable = 254

// HostRoute is a route of the gateway itself.
type HostRoute struct {
	Prefix netip.Prefix `json:"prefix"`
	Via    netip.Addr   `json:"via,omitzero"`
	// Interface is empty for the one to Via, or with no Via for the one that holds the gateway's address.
	Interface string     `json:"interface,omitzero"`
	Source    netip.Addr `json:"source,omitzero"`
	Table     uint32     `json:"table"`
	Metric    uint32     `json:"metric,omitzero"`
}

// String is in the words of "ip route".
func (r HostRoute) String() string {
	text := r.Prefix.String()
	if r.Via.IsValid() {
		text += " via " + r.Via.String()
	}
	if r.Interface != "" {
		text += " dev " + r.Interface
	}
	if r.Source.IsValid() {
		text += " src " + r.Source.String()
	}
	if r.Table != MainTable {
		text += fmt.Sprint(" table ", r.Table)
	}
	if r.Metric != 0 {
		text += fmt.Sprint(" metric ", r.Metric)
	}
	return text
}

// HostRule is a policy routing rule. At least one of From and To is set.
type HostRule struct {
	From     netip.Prefix `json:"from,omitzero"`
	To       netip.Prefix `json:"to,omitzero"`
	Table    uint32       `json:"table"`
	Priority uint32       `json:"priority"`
}

// Family is that of the rule's prefixes.
func (r HostRule) Family() Family { return FamilyOf(cmp.Or(r.From, r.To).Addr()) }

// String is in the words of "ip rule".
func (r HostRule) String() (text string) {
	if r.From.IsValid() {
		text += fmt.Sprint("from ", r.From, " ")
	}
	if r.To.IsValid() {
		text += fmt.Sprint("to ", r.To, " ")
	}
	return text + fmt.Sprintf("table %d priority %d", r.Table, r.Priority)
}

func (r *resolver) resolveAttachments(service object) (a Attachments) {
	who := subjectOf(service)
	for o := range service.each("track") {
		if tracker := r.resolveTracker(who.part(o), o); tracker != nil {
			a.Trackers = append(a.Trackers, *tracker)
		}
	}
	// An empty list lets a later layer turn it off.
	if command := service.texts("notify"); len(command) > 0 {
		r.requireProgram(who, service, "notify")
		timeout := object{nil, serviceShape.fields["hooks"].element}.duration("timeout")
		a.Hooks = append(a.Hooks, Hook{Service: service.Name, Name: "notify", Command: command, Timeout: Duration(timeout)})
	}
	for o := range service.each("hooks") {
		if r.require(who.part(o), o, "command") {
			r.requireProgram(who.part(o), o, "command")
			a.Hooks = append(a.Hooks, Hook{service.Name, o.Name, o.texts("command"), distinct(o.texts("roles")), Duration(o.duration("timeout")), o.flag("appendState")})
		}
	}
	for o := range service.each("hostRoutes") {
		route := HostRoute{o.prefix("prefix"), o.address("via"), o.text("interface"), o.address("source"), number[uint32](o, "table"), number[uint32](o, "metric")}
		if r.require(who.part(o), o, "prefix") && r.sameFamily(who.part(o), o, "prefix", "via", "source") {
			a.HostRoutes = append(a.HostRoutes, route)
		}
	}
	for o := range service.each("hostRules") {
		if !o.has("from") && !o.has("to") {
			r.absent(o.Position, "%s has neither from nor to", who.part(o)).Fix(`to match all IPv4 packets, write from: "0.0.0.0/0"`)
		} else if r.require(who.part(o), o, "table") && r.sameFamily(who.part(o), o, "from", "to") {
			a.HostRules = append(a.HostRules, HostRule{o.prefix("from"), o.prefix("to"), number[uint32](o, "table"), number[uint32](o, "priority")})
		}
	}
	return a
}

func (r *resolver) requireProgram(who subject, o object, field string) {
	if command := o.texts(field); len(command) == 0 || command[0] == "" {
		r.found.Errorf(o.At(field), "%s: %s names no program", who, field).Fix(`write %s: ["program", "argument"]`, field)
	}
}

func (r *resolver) sameFamily(who subject, o object, names ...string) bool {
	names = slices.DeleteFunc(names, func(name string) bool { return !o.has(name) })
	for _, name := range names {
		if !o.damaged() && strings.Contains(o.text(name), ":") != strings.Contains(o.text(names[0]), ":") {
			r.found.Errorf(o.At(name), "%s: %s and %s are of different families", who, names[0], name).
				Note(o.At(names[0]), "%s is set here", names[0]).
				Fix("write one entry for each family")
			return false
		}
	}
	return !o.damaged()
}

var trackerKinds = []string{"check", "process", "unit", "file", "interface"}

func (r *resolver) resolveTracker(who subject, o object) *Tracker {
	kinds := slices.DeleteFunc(slices.Clone(trackerKinds), func(kind string) bool { return !o.has(kind) })
	switch {
	case o.damaged():
		return nil
	case len(kinds) == 0:
		r.absent(o.Position, "%s tracks nothing", who).Fix("set one of %s", strings.Join(trackerKinds, ", "))
		return nil
	case len(kinds) > 1:
		r.found.Errorf(o.At(kinds[1]), "%s has both %s and %s", who, kinds[0], kinds[1]).
			Note(o.At(kinds[0]), "%s is set here", kinds[0]).
			Fix("write one tracker for each; to switch in a later layer, add replace: true")
		return nil
	}
	tracker := &Tracker{Name: o.Name, Weight: number[int](o, "weight"), Invert: o.flag("invert")}
	if kinds[0] != "check" {
		r.refuseFields(who, o, "is only for a check", "delete it", "address")
		tracker.Check = Check{
			Type: kinds[0], Name: o.text(kinds[0]), Rise: number[int](o, "rise"), Fall: number[int](o, "fall"),
			Interval: Duration(o.duration("interval")), Timeout: Duration(time.Second),
		}
		return tracker
	}
	r.refuseFields(who, o, "is not for a check, which has its own", "move it into the check", "interval", "rise", "fall")
	check := r.resolveCheck(who, o.child("check"))
	if check == nil {
		return nil
	}
	if check.needsPort() {
		r.absent(o.At("check"), "%s has no port for its %q check to use", who, check.Type).Fix("set the check's port")
	}
	tracker.Check, tracker.Address = *check, cmp.Or(o.address("address"), netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	return tracker
}

func (r *resolver) refuseFields(who subject, o object, reason, fix string, names ...string) {
	for _, name := range names {
		if o.has(name) {
			r.found.Errorf(o.At(name), "%s: %s %s", who, name, reason).Fix("%s", fix)
		}
	}
}
