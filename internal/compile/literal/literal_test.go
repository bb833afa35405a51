package literal

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

const header = "package topology\n"

// outline shows every value below a node, with its kind and position.
func outline(n *topology.Node) string {
	var text strings.Builder
	for _, child := range n.Children {
		fmt.Fprintf(&text, "%s %q %d %q {\n%s}\n", child.Position, child.Name, child.Kind, child.Text, outline(child))
	}
	return text.String()
}

// agrees reports whether the files are plain, and then compares with the evaluator.
func agrees(t *testing.T, files schema.Files) bool {
	t.Helper()
	got := Evaluate(files, "l/d", 1000)
	if got == nil {
		return false
	}
	if want := schema.Evaluate(files, "l/d"); len(want.Diagnostics) > 0 || outline(got) != outline(want.Values) {
		t.Fatalf("%q\ngives:\n%s\nbut CUE gives:\n%s%s", files, outline(got), outline(want.Values), want.Diagnostics)
	}
	return true
}

var plain = []string{
	"", "// é\n", "a: 1", "a: 0,", `a: b: "c": {}`, "a:\n\t// why\n\tb: true", `a: {b: 1, c: false}, a: d: ""`, "a: 1\na: 1",
	"a: []\nb: [1, \"x\",]\nc: [\n1, // one\n2\n]", "a : {\n\tfallback: true // last\n}\nfallback: 1", `"_a": "#b // c", "": 1, "if": 2`,
	"int: 1, string: b: 2, len: 3",
}

var notPlain = []string{
	"a: b", "a: 1\na: 2", "a: 1 b: 2", "a: [1]\na: [1]", "a: {", "}", "a: 1.5", "a: -1", "a: 1K", "a: 1_0", "a: 010", "a: null", "a?: 1", "a!: 1",
	"_a: 1", "#a: 1", `a: "\n"`, `a: "é"`, `a: "\(1)"`, `a: """`, "a: 1 | 2", "a: 1\n| 2", "a: 1 @x()", "a: [{}]", "a: [1\n2]", "a: [string]: 1",
	"a: 1\n, b: 2", "a: 1,,", "a: {,}", "a\n: 1", "a: 1: 2", "if true {}", "import \"list\"", "// \xff", "/ /", "a: 1\x00", "a: {b: 1} & {}",
	strings.Repeat("a: ", 20) + "1", "a: [" + strings.Repeat("1,", 1000) + "]",
}

func TestPlainDataGivesWhatCUEGives(t *testing.T) {
	for want, bodies := range map[bool][]string{true: plain, false: notPlain} {
		for _, body := range bodies {
			if agrees(t, schema.Files{"l/d/a.cue": []byte(header + body)}) != want {
				t.Errorf("%.60q: want plain = %t", body, want)
			}
		}
	}
}

func TestOnlyAPlainModuleAndItsOwnFilesCount(t *testing.T) {
	for _, c := range []struct {
		name, content string
		plain         bool
	}{
		{schema.ModuleFile, string(schema.Module()), true},
		{schema.ModuleFile, "module: \"example.com/a@v0\"\nlanguage: {\n\tversion: \"v0.10.0\"\n}", true},
		{schema.ModuleFile, `module: "example.com/a", language: version: "v0.17.0"`, true},
		{schema.ModuleFile, `module: "example.com/a", language: version: "v0.99.0"`, false},
		{schema.ModuleFile, `module: "Not A Path", language: version: "v0.16.0"`, false},
		{schema.ModuleFile, `module: "example.com/a", other: version: "v0.16.0"`, false},
		{"l/b.cue", "// first\n" + header + "b: 1", true},
		{"l/other/b.cue", header + "b: 1", false},
		{"l/d/b.cue", "package other\nb: 1", false},
		{"l/d/b.cue", "package\ntopology\nb: 1", false},
	} {
		if agrees(t, schema.Files{"l/d/a.cue": []byte(header + "a: 1"), c.name: []byte(c.content)}) != c.plain {
			t.Errorf("%+v", c)
		}
	}
}

func randomFields(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var text strings.Builder
	for range random.IntN(4) {
		// A name always has one kind of value, so that most documents unify.
		switch name := pick("s", `"s"`, "t", "n", "text", "list"); {
		case name == "n":
			text.WriteString("n: " + pick("7", "7", "7", "8"))
		case name == "text":
			text.WriteString("text:" + pick(" ", "\n") + `"x"`)
		case name == "list":
			text.WriteString("list: [" + pick("", "1", "\ntrue,\n\"a\",\n") + "]")
		case depth < 3:
			text.WriteString(name + ": " + pick("", "s: ", "t:\t") + "{" + pick("", "\n") + randomFields(random, depth+1) + "}")
		default:
			continue
		}
		text.WriteString(pick("\n", ", ", ",\n", " // note\n\n\t"))
	}
	return text.String()
}

func TestRandomDirectoriesGiveWhatCUEGives(t *testing.T) {
	random, compared := rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		files := schema.Files{}
		for _, name := range []string{"z.cue", "l/m.cue", "l/d/a.cue", "l/d/B.cue"} {
			files[name] = []byte(header + randomFields(random, 0))
		}
		if agrees(t, files) {
			compared++
		}
	}
	if compared < 100 {
		t.Errorf("only %d directories were plain", compared)
	}
}

func FuzzAgreesWithCUE(f *testing.F) {
	for _, body := range append(plain, notPlain...) {
		f.Add(header + body)
	}
	f.Fuzz(func(t *testing.T, document string) { agrees(t, schema.Files{"l/d/a.cue": []byte(document)}) })
}
