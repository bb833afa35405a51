package review

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/host/trial"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/text/prose"
	"github.com/vipsmith/vipsmith/render"
)

// An aspect is one way in which a commit can stop a service that works.
type aspect struct {
	kind, what string
	// seen are the parts of a trial that can tell a mistake in it.
	seen trial.Coverage
}

// An edit changes one aspect of a frontend, or else of a VIP.
type edit struct {
	aspect
	services []string
	frontend render.Frontend
	vip      netip.Addr
	details  []string
}

type edits []edit

// compare notes an edit if two sets of fields differ.
func (e *edits) compare(a aspect, at edit, before, after map[string]string) {
	if fields := diffFields(before, after); len(fields) > 0 {
		e.add(a, at, slicesx.Map(fields, Field.String)...)
	}
}

func (e *edits) add(a aspect, at edit, details ...string) {
	at.aspect, at.details = a, details
	*e = append(*e, at)
}

// The values of Risk.Trial.
const (
	triedBefore   = "before"
	triedAfter    = "after"
	triedTwice    = "before-and-after"
	untried       = "none"
	outageAllowed = "allowed"
)

var trialOf = map[trial.Coverage]string{0: untried, trial.Before: triedBefore, trial.After: triedAfter, trial.Before | trial.After: triedTwice}

var trialHints = map[string]string{
	triedBefore:   "the trial covers this before the commit is applied",
	triedAfter:    "the trial covers this after the commit is applied: requests may fail until it is undone",
	triedTwice:    "the trial covers this before the commit is applied, and after",
	untried:       "the trial does not cover this",
	outageAllowed: "the trial does not cover this: an Allow-Outage trailer lets the service stop",
}

func coverageIn(scope *trial.Scope) func(edit) trial.Coverage {
	frontends, vips := scope.Coverage()
	return func(e edit) trial.Coverage { return e.seen & (frontends[e.frontend] | vips[e.vip]) }
}

// fleetEdits holds each service's edits once, however many hosts and frontends have them.
type fleetEdits map[editKey]*editPlaces

type editKey struct{ kind, what, trial, service string }

type editPlaces struct{ hosts, details map[string]bool }

func (f fleetEdits) addHost(host string, found edits, before, after *render.HostPlan, allowed model.Allowances) {
	if len(found) == 0 {
		return
	}
	scope := trial.Compare(before, after)
	possible, actual := coverageIn(scope), coverageIn(scope.Without(allowed))
	for _, e := range found {
		key := editKey{kind: e.kind, what: e.what, trial: trialOf[actual(e)]}
		if actual(e) == 0 && possible(e) != 0 {
			key.trial = outageAllowed
		}
		for _, key.service = range e.services {
			if f[key] == nil {
				f[key] = &editPlaces{map[string]bool{}, map[string]bool{}}
			}
			f[key].hosts[host] = true
			maps.Copy(f[key].details, model.SetOf(e.details))
		}
	}
}

// risks joins the services that have the same edit on the same hosts, as after a change of the defaults.
func (f fleetEdits) risks() (all []Risk) {
	var keys []editKey
	known := map[string]int{}
	for _, key := range slices.SortedFunc(maps.Keys(f), func(a, b editKey) int {
		return cmp.Or(cmp.Compare(a.service, b.service), cmp.Compare(a.what, b.what), cmp.Compare(a.trial, b.trial))
	}) {
		hosts, details := slices.Sorted(maps.Keys(f[key].hosts)), slices.Sorted(maps.Keys(f[key].details))
		likeness := fmt.Sprintf("%q %q %q %q %t", key.what, key.trial, hosts, details, key.service == "")
		if _, isKnown := known[likeness]; !isKnown {
			known[likeness], keys = len(all), append(keys, key)
			all = append(all, Risk{Kind: key.kind, Hosts: hosts, Details: details, Trial: key.trial, Hint: trialHints[key.trial]})
		}
		if risk := &all[known[likeness]]; key.service != "" {
			risk.Services = append(risk.Services, key.service)
		}
	}
	for i := range all {
		all[i].Message = subject(all[i].Services) + keys[i].what
	}
	return all
}

func subject(services []string) string {
	switch len(services) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("service %q: ", services[0])
	}
	return "services " + prose.List(slicesx.Map(services, strconv.Quote)) + ": "
}

// only keeps the fields whose names start with one of some words.
func only(fields map[string]string, names ...string) map[string]string {
	maps.DeleteFunc(fields, func(field, _ string) bool {
		first, _, _ := strings.Cut(field, ".")
		return !slices.Contains(names, first)
	})
	return fields
}
