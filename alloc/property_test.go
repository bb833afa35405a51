package alloc_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/topology"
)

// The pools are small and share a segment, so that values are contested.
var smallPools = map[string]string{"p": "10.0.0.1..10.0.0.6, 2001:db8::1..2001:db8::4", "q": "10.0.1.1..10.0.1.3"}

// branch is a line of commits, each with a lock that Update wrote.
type branch struct {
	model  model
	lock   string
	values *alloc.Assignment
	had    map[string]string
	now    time.Time
}

func pick(t *rapid.T, label string, choices ...string) string {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func (b *branch) change(t *rapid.T, name string) model {
	next := maps.Clone(b.model)
	s, exists := next[name]
	if !exists {
		s.Pool = "p"
	}
	switch pick(t, "change", "add", "add", "remove", "vip", "vrid", "group", "group", "vipFrom", "families", "pool") {
	case "remove":
		delete(next, name)
		return next
	case "vip":
		s.VIP, s.VIPFrom = pick(t, "vip", "", "10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.0.2, 10.0.0.4"), ""
	case "vrid":
		s.VRID = pick(t, "vrid", "", "1", "2", "3")
	case "group":
		s.Group = pick(t, "group", "", "g", "h")
	case "vipFrom":
		s.VIP, s.VIPFrom = "", pick(t, "vipFrom", append(next.names(), "")...)
	case "families":
		s.DualStack = !s.DualStack
	case "pool":
		s = spec{Pool: pick(t, "pool", "p", "q"), Group: s.Group}
	}
	next[name] = s
	return next
}

// step commits a change of one service, unless that is refused.
func (b *branch) step(t *rapid.T, names ...string) {
	name := pick(t, "service", names...)
	next := b.change(t, name)
	fleet := next.topology(smallPools)
	if fleet == nil {
		return
	}
	b.now = b.now.Add(time.Hour)
	outcome, _ := settle(t, fleet, b.lock, alloc.Options{Now: b.now, Base: parse(t, b.lock), Collect: rapid.Bool().Draw(t, "gc")})
	if outcome == nil {
		return
	}
	has := valuesOf(fleet, outcome.Assignment)
	requireOneOwnerEach(t, fleet, outcome.Assignment)
	for key, had := range b.had {
		other, _, _ := strings.Cut(key, "/")
		if other == name || has[key] == had || next[other].VIPFrom != "" {
			continue
		}
		vips, _, _ := strings.Cut(had, " #")
		if !strings.HasPrefix(has[key], vips+" #") || (!b.ties(name, b.model[name]) && !b.ties(name, next[name])) {
			t.Fatalf("changing %s from %+v to %+v moved %s from %s to %s:\n%s\n%s", name, b.model[name], next[name], key, had, has[key], b.lock, outcome.Lock.Bytes())
		}
	}
	b.model, b.lock, b.values, b.had = next, string(outcome.Lock.Bytes()), outcome.Assignment, has
}

// ties reports whether a service may decide the VRID of others, and so ask for
// a change: it pins the VRID that they share, lends them its VIP, or is the link
// between two sets of them.
func (b *branch) ties(name string, s spec) bool {
	shares := s.VIP != "" || s.VIPFrom != ""
	for key, values := range b.had {
		own, _, _ := strings.Cut(b.had[name+"/"+s.Pool], " #")
		shares = shares || (!strings.HasPrefix(key, name+"/") && slices.ContainsFunc(strings.Fields(own), func(vip string) bool { return strings.Contains(values, vip+" ") }))
	}
	lends := slices.ContainsFunc(b.model.names(), func(other string) bool { return b.model[other].VIPFrom == name })
	return lends || strings.Contains(s.VIP, ",") || (shares && s.Group != "") || (s.VRID != "" && (shares || s.Group != ""))
}

// requireOneOwnerEach checks that no VRID has two routers, and no VIP two VRIDs.
func requireOneOwnerEach(t *rapid.T, fleet *topology.Topology, values *alloc.Assignment) {
	seen := map[string]bool{}
	for _, pool := range fleet.Pools {
		for _, router := range values.Routers(pool.Name) {
			held := []string{fmt.Sprint(router.Family, router.VRID)}
			for _, vip := range router.VIPs {
				held = append(held, vip.String())
			}
			for _, value := range held {
				if seen[value] {
					t.Fatalf("%s is there twice: %v", value, valuesOf(fleet, values))
				}
				seen[value] = true
			}
		}
	}
}

func (b branch) grown(t *rapid.T, most int, names ...string) branch {
	for range rapid.IntRange(1, most).Draw(t, "commits") {
		b.step(t, names...)
	}
	return b
}

func trunk(t *rapid.T, most int) branch {
	return branch{model: model{}, now: start}.grown(t, most, "a", "b", "c", "d", "e")
}

func TestNoChangeMovesAnotherService(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := trunk(t, 10)
		for range 15 {
			b.step(t, "a", "b", "c", "d", "e", "f")
		}
	})
}

func linesOf(lock string) []string {
	return slices.Collect(strings.Lines(lock))
}

// merge takes each side's added and deleted lines, as a merge that saw no conflict would.
func merge(ancestor, ours, theirs string) []string {
	lines := slices.Concat(linesOf(ours), linesOf(theirs))
	slices.Sort(lines)
	return slices.DeleteFunc(slices.Compact(lines), func(line string) bool {
		return slices.Contains(linesOf(ancestor), line) && (!slices.Contains(linesOf(ours), line) || !slices.Contains(linesOf(theirs), line))
	})
}

// fork returns two branches that change different services, and their merge.
func fork(t *rapid.T) (ours branch, fleet *topology.Topology, lines []string) {
	ancestor := trunk(t, 10)
	ourNames, theirNames := []string{"a", "b", "w", "x"}, []string{"c", "d", "y", "z"}
	ours, theirs := ancestor.grown(t, 5, ourNames...), ancestor.grown(t, 5, theirNames...)
	merged := maps.Clone(ours.model)
	for _, name := range theirNames {
		if delete(merged, name); theirs.model[name] != (spec{}) {
			merged[name] = theirs.model[name]
		}
	}
	if fleet = merged.topology(smallPools); fleet == nil {
		t.Skip("the documents conflict")
	}
	return ours, fleet, merge(ancestor.lock, ours.lock, theirs.lock)
}

func TestAMergeNeverHidesADuplicate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours, fleet, lines := fork(t)
		if values, found := alloc.Verify(fleet, parse(t, strings.Join(lines, ""))); !found.HasErrors() {
			requireOneOwnerEach(t, fleet, values)
		}
		outcome, _ := settle(t, fleet, strings.Join(lines, ""), alloc.Options{Now: start.AddDate(1, 0, 0), Base: parse(t, ours.lock)})
		if outcome == nil {
			return
		}
		requireOneOwnerEach(t, fleet, outcome.Assignment)
		for key, has := range valuesOf(fleet, outcome.Assignment) {
			name, _, _ := strings.Cut(key, "/")
			vips, _, _ := strings.Cut(ours.had[key], " #")
			if strings.ContainsAny(name, "abewx") && ours.model[name].VIPFrom == "" && !strings.HasPrefix(has, vips+" #") {
				t.Fatalf("%s of the base moved from %s to %s:\n%s", key, ours.had[key], has, lines)
			}
		}
	})
}

func TestLineOrderNeverMatters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours, fleet, lines := fork(t)
		result := func(lines, base []string) (all []any) {
			lock := parse(t, strings.Join(lines, ""))
			if values, found := alloc.Verify(fleet, lock); !found.HasErrors() {
				all = append(all, valuesOf(fleet, values))
			}
			if outcome, _ := alloc.Update(fleet, lock, alloc.Options{Now: start, Base: parse(t, strings.Join(base, ""))}); outcome != nil {
				all = append(all, string(outcome.Lock.Bytes()), outcome.Changes)
			}
			return all
		}
		base := rapid.SampledFrom([][]string{nil, linesOf(ours.lock), lines}).Draw(t, "base")
		shuffled := result(rapid.Permutation(lines).Draw(t, "lines"), rapid.Permutation(base).Draw(t, "base lines"))
		if diff := cmp.Diff(result(lines, base), shuffled); diff != "" {
			t.Fatal(diff)
		}
	})
}
