package compile

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
)

func TestOnlyWhatChangedIsEvaluatedAgain(t *testing.T) {
	library := func(name, body string) *fstest.MapFile {
		return &fstest.MapFile{Data: []byte("package " + name + "\n" + body)}
	}
	files := fstest.MapFS{
		"helpers.cue":        documentOf("_port: 80"),
		"lib/lib.cue":        library("lib", "import \"vipsmith.example/topology/deep\"\nweight: deep.weight"),
		"deep/deep.cue":      library("deep", "weight: 1"),
		"layers/site/a.cue":  documentOf(`clusters: site: {}`, `gateways: gw: {cluster: "site", address: "192.0.2.2"}`),
		"layers/web/top.cue": documentOf(`_address: "10.1.0.1"`),
		"layers/web/front/a.cue": documentOf(
			`services: web: {vip: "203.0.113.1", ports: http: port: _port}`),
		"layers/web/back/a.cue": documentOf(`import "vipsmith.example/topology/lib"`,
			`services: web: backends: a: {address: _address, weight: lib.weight}`),
	}
	compiler, lastDigest := New(sandbox.DefaultLimits), ""
	for _, step := range []struct {
		what, file  string
		content     *fstest.MapFile
		evaluations int
		rule        string
	}{
		{"the start", "README.md", documentOf(), 5, "203.0.113.1:80 -r 10.1.0.1:80 -m -w 1"},
		{"no document", "README.md", documentOf("more"), 0, "-w 1"},
		{"one directory", "layers/web/front/a.cue", documentOf(`services: web: {vip: "203.0.113.2", ports: http: port: _port}`), 1, "203.0.113.2:80"},
		{"an ancestor", "layers/web/top.cue", documentOf(`_address: "10.1.0.2"`), 3, "10.1.0.2:80"},
		{"an import's import", "deep/deep.cue", library("deep", "weight: 2"), 1, "-w 2"},
		{"a root file", "helpers.cue", documentOf("_port: 81"), 5, "10.1.0.2:81"},
		{"the host's own layer", "hosts/gw/a.cue", documentOf(`services: web: backends: a: weight: 3`), 1, "-w 3"},
		{"another host's broken layer", "hosts/other/a.cue", documentOf("{{{"), 0, "-w 3"},
		{"a broken policy", "policy/a.cue", documentOf("{{{"), 0, "-w 3"},
	} {
		files[step.file] = step.content
		sources, before := sourcesOf(t, files, "gw"), compiler.Evaluations()
		plan, _, err := compiler.Host(t.Context(), sources, "gw")
		if err != nil {
			t.Fatalf("%s: %v", step.what, err)
		}
		if got := compiler.Evaluations() - before; got != step.evaluations {
			t.Errorf("%s: %d evaluations, want %d", step.what, got, step.evaluations)
		}
		if table := string(plan.Table().IPVSAdm()); !strings.Contains(table, step.rule) {
			t.Errorf("%s: no %q in\n%s", step.what, step.rule, table)
		}
		if changed := sources.Digest() != lastDigest; changed != (step.evaluations > 0) {
			t.Errorf("%s: the digest changed: %t", step.what, changed)
		}
		lastDigest = sources.Digest()
	}

	_, _, err := compiler.Host(t.Context(), sourcesOf(t, files, "gw.example.com"), "gw.example.com")
	if unknown, ok := errors.AsType[*UnknownHostError](err); !ok || unknown.Nearest != "gw" {
		t.Errorf("an unknown host gives %v", err)
	}
}

func TestACachedErrorIsReportedAgain(t *testing.T) {
	files := fstest.MapFS{"layers/base/a.cue": documentOf("defaults: weight: 1 & 2", "services: web: vip: 1")}
	want, _ := refusal(t, files)
	compiler := New(sandbox.DefaultLimits)
	for range 2 {
		_, _, err := compiler.Host(t.Context(), sourcesOf(t, files, "gw"), "gw")
		if invalid, ok := errors.AsType[*InvalidError](err); !ok || invalid.Diagnostics.String() != want || compiler.Evaluations() != 1 {
			t.Errorf("after %d evaluations: %v, want\n%s", compiler.Evaluations(), err, want)
		}
	}
}
