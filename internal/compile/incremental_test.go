package compile

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/compile/literal"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

const site = `clusters: c: {}
gateways: {gw: {cluster: "c", address: "192.0.2.1"}, peer: {cluster: "c", address: "192.0.2.2", labels: role: "spare"}}
pools: {v: {cluster: "c", addresses: "192.0.2.64/26"}, s: {cluster: "c", addresses: "198.51.100.0/26", announce: "static"}}
routes: far: {prefix: "10.9.0.0/16", method: "dr"}
waves: spares: gatewaySelector: "role=spare"`

// author edits a repository at random. Many of its edits are invalid, or give warnings.
type author struct {
	*rand.Rand
	t     *testing.T
	files fstest.MapFS
	// services holds each directory's.
	services map[string]map[string]string
}

func newAuthor(t *testing.T, seed uint64) *author {
	return &author{rand.New(rand.NewPCG(seed, 0)), t, fstest.MapFS{"layers/10/site/a.cue": documentOf(site)}, map[string]map[string]string{}}
}

func (a *author) pick(choices ...string) string {
	return strings.NewReplacer("N", fmt.Sprint(a.IntN(12)), "M", fmt.Sprint(1+a.IntN(9))).Replace(choices[a.IntN(len(choices))])
}

func (a *author) service() string {
	place := a.pick(`pools: ["v"]`, `pools: ["v"], group: "gM"`, `pools: ["v"], vip: "192.0.2.7M"`, `pools: ["v"], vrid: M`, `pools: ["v"], syncGroup: "yM"`,
		`pools: ["s"]`, `pools: ["s", "v"]`, `vip: "203.0.113.M"`, `vipFrom: "sN"`, `pools: ["v"], gatewaySelector: "role=spare"`)
	ports := a.pick(`, ports: p: port: 8M`, `, ports: p: port: 8M`, `, ports: p: port: 8M, accept: true`, `, fwmark: M`, `, ports: p: port: 80, kubernetes: endpoints: true`, ``)
	if ports == "" {
		return place
	}
	return place + ports + a.pick(`, backends: a: {address: "10.M.0.1", weight: N}`, `, backends: {a: address: "10.1.0.M", b: address: "10.2.0.1"}`)
}

func (a *author) override() string {
	return a.pick(`backends: a: weight: N`, `backends: a: weight: N`, `scheduler: "rr"`, `remove: true`, `accept: true`, `ports: p: port: 9M`, `group: "gM"`)
}

// edit returns how to undo it.
func (a *author) edit() (undo func()) {
	files, number := maps.Clone(a.files), a.IntN(12)
	name, dir, text := fmt.Sprint("s", number), fmt.Sprint("layers/10/d", number%5), a.service()
	if a.IntN(4) == 0 {
		dir, text = a.pick("layers/20/dM", "hosts/gw"), a.override()
	}
	before := a.services[dir]
	now := map[string]string{name: text}
	for other, text := range before {
		if other != name {
			now[other] = text
		}
	}
	if a.IntN(5) == 0 {
		delete(now, name)
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(now)) {
		lines = append(lines, fmt.Sprintf("services: %s: {%s}", name, now[name]))
	}
	if a.services[dir], a.files[dir+"/a.cue"] = now, documentOf(lines...); len(now) == 0 {
		delete(a.files, dir+"/a.cue")
	}
	if a.IntN(20) == 0 {
		a.files["layers/10/site/a.cue"] = documentOf(site, a.pick(`defaults: weight: M`, `gateways: gw: priority: 1M`, `waves: first: gatewaySelector: "name=gw"`))
	}
	if fleet, err := New(sandbox.DefaultLimits).Fleet(a.t.Context(), sourcesOf(a.t, a.files, "gw"), FleetOptions{Update: &alloc.Options{Collect: true}}); err == nil && a.IntN(10) > 0 {
		a.files[alloc.FileName] = &fstest.MapFile{Data: fleet.Update.Lock.Bytes()}
	}
	return func() { a.files, a.services[dir] = files, before }
}

func outcomeOf(plan *render.HostPlan, warnings topology.Diagnostics, err error) string {
	if err != nil {
		return err.Error()
	}
	text := string(plan.JSON())
	for _, d := range warnings {
		text += fmt.Sprintln(d.Position, d.Message)
	}
	return text
}

func TestAnIncrementalPlanIsThatOfAWholeRun(t *testing.T) {
	incremental, valid := 0, 0
	for seed := range uint64(10) {
		a, compiler := newAuthor(t, seed), New(sandbox.DefaultLimits)
		for step := range 150 {
			undo, before := a.edit(), compiler.baseline
			plan, warnings, err := compiler.Host(t.Context(), sourcesOf(t, a.files, "gw"), "gw")
			want := outcomeOf(New(sandbox.DefaultLimits).Host(t.Context(), sourcesOf(t, a.files, "gw"), "gw"))
			if diff := cmp.Diff(want, outcomeOf(plan, warnings, err)); diff != "" {
				t.Fatalf("seed %d, step %d: %s", seed, step, diff)
			}
			if err != nil {
				undo()
			} else if valid++; compiler.baseline == before {
				incremental++
			}
		}
	}
	if t.Logf("%d valid commits, %d of them incremental", valid, incremental); incremental < 300 {
		t.Error("too few were incremental to prove anything")
	}
}

func TestCheckAndTheAgentsAgreeOnHostLayers(t *testing.T) {
	for seed := range uint64(10) {
		a := newAuthor(t, 100+seed)
		for step := range 80 {
			undo := a.edit()
			a.files["hosts/peer/a.cue"] = documentOf(a.pick(`gateways: peer: priority: 1N`, `routes: far: method: "drop"`, `defaults: weight: M`, `gateways: peer: labels: role: "main"`, `services: own: {vip: "203.0.113.M", ports: p: port: 81}`))
			sources, _ := ReadFleet([]source.Snapshot{{FS: a.files}})
			fleet, fleetErr := New(sandbox.DefaultLimits).Fleet(t.Context(), sources, FleetOptions{})
			var failures error
			for _, host := range []string{"gw", "peer"} {
				plan, warnings, err := New(sandbox.DefaultLimits).Host(t.Context(), sourcesOf(t, a.files, host), host)
				if failures = errors.Join(failures, err); err != nil || fleetErr != nil {
					continue
				}
				unseen := slices.ContainsFunc(warnings, func(d *topology.Diagnostic) bool { return !strings.Contains(fleet.Warnings.String(), d.Message) })
				if diff := cmp.Diff(string(plan.JSON()), string(fleet.HostPlan(host).JSON())); diff != "" || unseen {
					t.Fatalf("seed %d, step %d, %s: %s\nthe host has the warnings\n%s", seed, step, host, diff, warnings)
				}
			}
			if failures != nil && fleetErr == nil {
				t.Fatalf("seed %d, step %d: check passes, and an agent says %v", seed, step, failures)
			}
			if fleetErr != nil {
				undo()
			}
		}
	}
}

func TestManyLayersMergeAsFewDo(t *testing.T) {
	a := newAuthor(t, 1)
	var layers []*topology.Layer
	var want topology.Merged
	for i := range 100 {
		text := fmt.Sprintf("services: s%d: {%s}", a.IntN(12), []string{a.service(), a.override()}[a.IntN(2)])
		layer, _ := topology.NewLayer(fmt.Sprint(i), literal.Evaluate(schema.Files{"a.cue": documentOf(text, a.pick("", "defaults: weight: M")).Data}, ".", 1000))
		want, _ = want.With(layer)
		layers = append(layers, layer)
	}
	got, _ := topology.Merged{}.WithAll(layers)
	if diff := cmp.Diff(want.Root(), got.Root(), cmpopts.IgnoreUnexported(topology.Node{}), cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func TestOneChangedDirectoryCostsTheSameInAnyFleet(t *testing.T) {
	cost := func(directories int) float64 {
		files, compiler, weight := fstest.MapFS{}, New(sandbox.DefaultLimits), 0
		write := func(dir int) {
			var lines []string
			for i := range 20 {
				lines = append(lines, fmt.Sprintf(`services: "s%d-%d": {vip: "10.200.%[1]d.%[2]d", ports: p: port: 80, backends: a: {address: "10.1.0.1", weight: %d}}`, dir, i+1, weight))
			}
			files[fmt.Sprintf("layers/10/d%d/a.cue", dir)] = documentOf(lines...)
		}
		for dir := range directories {
			write(dir)
		}
		var versions []*Sources
		for weight = range 7 {
			write(0)
			versions = append(versions, sourcesOf(t, files, "gw"))
		}
		return testing.AllocsPerRun(6, func() {
			if _, _, err := compiler.Host(t.Context(), versions[0], "gw"); err != nil {
				t.Fatal(err)
			}
			versions = versions[1:]
		})
	}
	if small, large := cost(10), cost(100); large > 1.5*small {
		t.Errorf("%.0f allocations among 200 services, and %.0f among 2,000", small, large)
	}
}
