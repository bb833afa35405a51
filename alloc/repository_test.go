package alloc_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/tablegen"
	"github.com/vipsmith/vipsmith/topology"
)

func TestMain(m *testing.M) {
	tablegen.Seed()
	m.Run()
}

// site is the first layer of most tests. The next one is 2.cue.
const site = `
clusters: site: {}
gateways: {gw1: {cluster: "site", address: "10.0.0.1"}, gw2: {cluster: "site", address: "10.0.0.2"}}
pools: p: {cluster: "site", addresses: "10.0.0.10..10.0.0.19"}`

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func parse(t fataler, text string) *alloc.Lock {
	t.Helper()
	lock, found := alloc.Parse([]byte(text))
	if lock == nil {
		t.Fatalf("%s", found)
	}
	return lock
}

// valuesOf describes what each service has, by "SERVICE/POOL", as "VIP... #VRID...".
func valuesOf(fleet *topology.Topology, values *alloc.Assignment) map[string]string {
	all := map[string]string{}
	for _, service := range fleet.Services {
		var words []string
		for _, vip := range values.VIPs(service) {
			words = append(words, vip.String())
		}
		for _, router := range values.RoutersOf(service) {
			words = append(words, fmt.Sprint("#", router.VRID))
		}
		all[service.Name+"/"+service.Pool.Name] = strings.Join(words, " ")
	}
	return all
}

// settle updates a lock, and checks what every updated lock promises: it verifies
// with no warning to the same values, and another update changes nothing.
func settle(t fataler, fleet *topology.Topology, text string, options alloc.Options) (*alloc.Outcome, topology.Diagnostics) {
	t.Helper()
	outcome, found := alloc.Update(fleet, parse(t, text), options)
	if (outcome == nil) != found.HasErrors() {
		t.Fatalf("outcome %v with findings:\n%s", outcome, found)
	}
	if outcome == nil {
		return nil, found
	}
	written := string(outcome.Lock.Bytes())
	verified, complaints := alloc.Verify(fleet, parse(t, written))
	if diff := cmp.Diff(valuesOf(fleet, outcome.Assignment), valuesOf(fleet, verified)); diff != "" || len(complaints) > 0 {
		t.Fatalf("the lock does not verify:\n%s%s%s", written, complaints, diff)
	}
	options.Now = options.Now.Add(time.Minute)
	again, complaints := alloc.Update(fleet, parse(t, written), options)
	if again == nil || len(again.Changes)+len(complaints) > 0 || string(again.Lock.Bytes()) != written {
		t.Fatalf("a second update of\n%sgives %+v\n%s", written, again, complaints)
	}
	return outcome, found
}

// repository is a working tree's lock and its last commit. Each edit gives all
// of the documents that follow the site.
type repository struct {
	t       *testing.T
	now     time.Time
	lock    string
	fleet   *topology.Topology
	outcome *alloc.Outcome

	base       *alloc.Lock
	baseValues *alloc.Assignment
}

func newRepository(t *testing.T, lines ...string) *repository {
	return &repository{t: t, now: start, lock: lockOf(lines...)}
}

func lockOf(lines ...string) string {
	return "version 1\n" + strings.Join(lines, "\n") + "\n"
}

// services writes services of pool p, each as "NAME" or "NAME FIELDS".
func services(specs ...string) string {
	var text string
	for _, spec := range specs {
		name, fields, _ := strings.Cut(spec, " ")
		if !strings.Contains(fields, "pools:") {
			fields = `pools: ["p"], ` + fields
		}
		text += fmt.Sprintf("services: %q: {%s}\n", name, fields)
	}
	return text
}

func (r *repository) edit(documents ...string) *repository {
	r.t.Helper()
	r.fleet = fleettest.Topology(r.t, append([]string{site}, documents...)...)
	return r
}

func (r *repository) try(options alloc.Options) topology.Diagnostics {
	r.t.Helper()
	r.now = r.now.Add(time.Hour)
	options.Now, options.Base = r.now, r.base
	outcome, found := settle(r.t, r.fleet, r.lock, options)
	if outcome != nil {
		r.outcome, r.lock = outcome, string(outcome.Lock.Bytes())
	}
	return found
}

func (r *repository) updateWith(options alloc.Options) *repository {
	r.t.Helper()
	if found := r.try(options); found.HasErrors() {
		r.t.Fatal(found)
	}
	return r
}

func (r *repository) update(renames ...alloc.Rename) *repository {
	r.t.Helper()
	return r.updateWith(alloc.Options{Renames: renames})
}

func (r *repository) commit() *repository {
	r.base, r.baseValues = parse(r.t, r.lock), r.outcome.Assignment
	return r
}

func (r *repository) values() map[string]string {
	return valuesOf(r.fleet, r.outcome.Assignment)
}

// has takes pairs of "SERVICE/POOL" and values.
func (r *repository) has(pairs ...string) *repository {
	r.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := r.values()[pair[0]]; got != pair[1] {
			r.t.Errorf("%s has %q, want %q, in:\n%s", pair[0], got, pair[1], r.lock)
		}
	}
	return r
}

func (r *repository) did(verbs ...string) *repository {
	r.t.Helper()
	var got []string
	for _, change := range r.outcome.Changes {
		got = append(got, change.Verb)
	}
	if !slices.Equal(got, verbs) {
		r.t.Errorf("changes %q, want %q", r.outcome.Changes, verbs)
	}
	return r
}

func (r *repository) refuses(parts ...string) {
	r.t.Helper()
	wantOne(r.t, r.try(alloc.Options{}), parts...)
}

func (r *repository) verify() topology.Diagnostics {
	_, found := alloc.Verify(r.fleet, parse(r.t, r.lock))
	return found
}

func (r *repository) transition(allowed ...string) topology.Diagnostics {
	return alloc.CheckTransition(r.baseValues, r.outcome.Assignment, allowed)
}

// wantOne expects one finding that holds all of the parts or, with no parts, none.
func wantOne(t *testing.T, found topology.Diagnostics, parts ...string) {
	t.Helper()
	if len(found) != min(len(parts), 1) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(found.String(), part) }) {
		t.Errorf("want %q, got:\n%s", parts, found)
	}
}

// Lines that give services a and b values which no hash would.
const (
	vipA  = "site vip 10.0.0.10 pool=p services=a"
	vipB  = "site vip 10.0.0.11 pool=p services=b"
	vridA = "site vrid4 1 pool=p services=a"
	vridB = "site vrid4 2 pool=p services=b"

	ofA, ofB = "10.0.0.10 #1", "10.0.0.11 #2"
)

// committed returns a repository in which a and b are live.
func committed(t *testing.T) *repository {
	t.Helper()
	return newRepository(t, vipA, vipB, vridA, vridB).edit(services("a", "b")).update().did().commit()
}
