package clusterf

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// files holds a tree. A name that ends in a slash is a directory.
type files map[string]string

func (f files) read(name string) *Tree {
	tree := fstest.MapFS{}
	for name, content := range f {
		if dir, isDir := strings.CutSuffix(name, "/"); isDir {
			tree[dir] = &fstest.MapFile{Mode: fs.ModeDir}
		} else {
			tree[name] = &fstest.MapFile{Data: []byte(content)}
		}
	}
	return Read(tree, name, false)
}

func readAll(sources []files) []*Tree {
	trees := make([]*Tree, len(sources))
	for i, source := range sources {
		trees[i] = source.read(fmt.Sprint("tree", i+1))
	}
	return trees
}

func imported(t testing.TB, sources ...files) *importtest.Result {
	return importtest.Run(t, func(report *draft.Report) *draft.Node { return Import(readAll(sources), report) })
}

// live lays the trees over each other, as a compilation does.
func live(t testing.TB, sources ...files) (table string, errors topology.Diagnostics) {
	var merged topology.Merged
	var found topology.Diagnostics
	for _, tree := range readAll(sources) {
		layer, invalid := topology.NewLayer(tree.name, tree.Over(merged.Root(), tree.name))
		merged, _ = merged.With(layer.External())
		found = append(append(found, tree.Found...), invalid...)
	}
	fleet, unresolved := topology.Resolve(merged)
	if found = append(found, unresolved...); found.HasErrors() {
		return "", found.Errors()
	}
	plan, found := render.Host(fleet, fleettest.Values(t, fleet), "any")
	return string(plan.Table().IPVSAdm()), found.Errors()
}

type vector struct {
	Name       string
	Sources    []files
	Table      []string
	ErrorNames []string
}

func (v vector) check(t *testing.T) {
	table, errors := live(t, v.Sources...)
	result := imported(t, v.Sources...)
	for _, name := range v.ErrorNames {
		for _, found := range []string{errors.String(), result.Errors().String()} {
			if !strings.Contains(found, name) {
				t.Errorf("no error names %s:\n%s", name, found)
			}
		}
	}
	if v.ErrorNames != nil {
		return
	}
	want := strings.Join(v.Table, "\n")
	if diff := cmp.Diff(importtest.SortedLines(want), importtest.SortedLines(table)); diff != "" || len(errors) > 0 {
		t.Errorf("as a source (-want +got):\n%s%s", diff, errors)
	}
	result.WantTable("any", want)
}

func TestPublicVectors(t *testing.T) {
	var vectors []vector
	if err := json.Unmarshal([]byte(importtest.PublicFiles(t, "clusterf")[0].Text), &vectors); err != nil {
		t.Fatal(err)
	}
	for _, v := range vectors {
		t.Run(v.Name, v.check)
	}
}

const (
	frontend = "services/web/frontend"
	backend  = "services/web/backends/one"
	web      = "-A -t 192.0.2.1:80 -s wlc"
	web6     = "-A -t [2001:db8::1]:80 -s wlc"
	behind   = "-a -t 192.0.2.1:80 -r "
)

var (
	base = files{frontend: `{"ipv4": "192.0.2.1", "tcp": 80}`, backend: `{"ipv4": "10.1.0.1", "tcp": 8080, "weight": 5}`}
	dual = files{frontend: `{"ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "tcp": 80}`, backend: `{"ipv4": "10.1.0.1", "ipv6": "2001:db8:1::1", "tcp": 80}`}
)

func TestRules(t *testing.T) {
	over := func(name, content string) []files { return []files{base, {name: content}} }
	for _, v := range []vector{
		{"a later backend replaces the earlier whole", over(backend, `{"IPv4": "10.1.0.2", "TCP": 81}`), []string{web, behind + "10.1.0.2:81 -m -w 10"}, nil},
		{"a backend inherits no port", over(backend, `{"ipv4": "10.1.0.2"}`), []string{web}, nil},
		{"a backend needs the protocol", over(backend, `{"ipv4": "10.1.0.2", "tcp": 0, "udp": 80}`), []string{web}, nil},
		{"a backend needs the family", over(backend, `{"ipv6": "2001:db8:1::1", "tcp": 80}`), []string{web}, nil},
		{"an object with no address turns a backend off", over(backend, `{}`), []string{web}, nil},
		{"an empty file is absent", over("routes/r", "\n"), []string{web, behind + "10.1.0.1:8080 -m -w 5"}, nil},
		{"a later frontend keeps the backends", over(frontend, "\uFEFF{\"ipv4\": \"192.0.2.9\",\r\n\"tcp\": 81}"), []string{"-A -t 192.0.2.9:81 -s wlc", "-a -t 192.0.2.9:81 -r 10.1.0.1:8080 -m -w 5"}, nil},
		{"a later frontend drops the earlier ports", over(frontend, `{"ipv4": "192.0.2.1", "udp": 53}`), []string{"-A -u 192.0.2.1:53 -s wlc"}, nil},
		{"a frontend with no address serves nothing", over(frontend, `{"tcp": 80}`), nil, nil},
		{"a backend has both families", []files{dual}, []string{web, web6, behind + "10.1.0.1:80 -m -w 10", "-a -t [2001:db8::1]:80 -r [2001:db8:1::1]:80 -m -w 10"}, nil},
		{"a later backend drops the earlier IPv6 address", []files{dual, {backend: base[backend]}}, []string{web, web6, behind + "10.1.0.1:8080 -m -w 5"}, nil},
		{"a prefix may have host bits", over("routes/r", `{"Prefix": "10.1.0.7/24", "Gateway": "10.9.0.1", "IPVSMethod": "droute"}`), []string{web, behind + "10.9.0.1:80 -g -w 5"}, nil},
		{"a route with no method drops", over("routes/r", `{"Gateway": "10.9.0.1"}`), []string{web}, nil},
		{"an old route with no method does not", over("routes/r", `{"Prefix4": "10.1.0.0/24", "Gateway4": "10.9.0.1"}`), []string{web, behind + "10.9.0.1:80 -m -w 5"}, nil},
		{"an old route filters", over("routes/r", `{"Prefix4": "10.1.0.0/24", "IpvsMethod": "filter"}`), []string{web}, nil},
		{"names stay text", over(`services/web/backends/"\(x)`, `{"ipv4": "10.1.0.1", "tcp": 8080}`), []string{web, behind + "10.1.0.1:8080 -m -w 15"}, nil},
		{"a service may have any name", []files{{"services/_a b/frontend": base[frontend], ".git/HEAD": "x"}}, []string{web}, nil},

		{"cut short", over(backend, "{\n\"ipv4\": \"10"), nil, []string{"tree2/" + backend + ":2:11: this is not JSON"}},
		{"not an object", over(backend, "[]"), nil, []string{"not a JSON object"}},
		{"bad values", over(backend, "{\"ipv4\": \"::1\",\n\"tcp\": \"80\"}"), nil, []string{`one:1:10: ipv4: "::1" is not an IPv4`, "one:2:8: tcp"}},
		{"bad method", over("routes/r", `{"IPVSMethod": "nat"}`), nil, []string{"masq, droute"}},
		{"stray file", over("README", "x"), nil, []string{"tree2/README:1:1"}},
		{"directory for a file", over(backend+"/", ""), nil, []string{"not a regular file"}},
		{"file for a directory", over("services", "{}"), nil, []string{"not a directory"}},
		{"names that collide", []files{{"services/a b/": "", "services/a-b/": ""}}, nil, []string{"both be named"}},
		{"two services on one address", over("services/other/frontend", base[frontend]), nil, []string{"already used", "tree2/services/other/frontend:1:"}},
	} {
		t.Run(v.Name, v.check)
	}
}

func TestTheDigestFollowsTheFiles(t *testing.T) {
	digest := base.read("tree").Digest
	if base.read("tree").Digest != digest || dual.read("tree").Digest == digest {
		t.Error("the digest does not tell equal trees from different ones")
	}
}

func TestAnImportSaysWhatItLeavesOut(t *testing.T) {
	result := imported(t, base, files{backend: `{"ip4": "10.1.0.1"}`, "services/lone/backends/a": base[backend]})
	result.WantFinding("tree2/"+backend+":1", `ignored: clusterf has no key "ip4"`)
	result.WantFinding("tree2/"+backend+":1", "gets no traffic")
	result.WantFinding("tree2/services/lone:1", "unsupported: ")
}

func FuzzTree(f *testing.F) {
	f.Add("a", dual[frontend], dual[backend], `{"Prefix4": "10.1.0.0/24", "Gateway": "10.9.0.1", "IPVSMethod": "tunnel"}`)
	f.Fuzz(func(t *testing.T, name, front, back, route string) {
		if !fs.ValidPath(name) || name == "." {
			return
		}
		tree := files{frontend: front, "services/web/backends/" + name: back, "routes/" + name: route}
		result := imported(t, tree)
		result.WantValidOrDiagnosed()
		if table, errors := live(t, tree); len(errors) == 0 && !result.HasErrors() {
			result.WantTable("any", table)
		}
	})
}
