//go:build linux

package packaging

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestTheLicencesAreThoseOfWhatIsLinked(t *testing.T) {
	r := gittest.New(t)
	for path, content := range map[string]string{
		"go.mod":             "module example.com/app\ngo 1.26\nrequire example.com/lib v1.0.0\nreplace example.com/lib => ./lib\n",
		"LICENSE":            "own terms",
		"main.go":            "package main\nfunc main() {}\n",
		"main_windows.go":    "package main\nimport _ \"example.com/lib/fork/used\"\n",
		"lib/go.mod":         "module example.com/lib\n",
		"lib/License.md":     "library terms",
		"lib/NOTICE":         "library notice",
		"lib/fork/COPYING":   "forked terms",
		"lib/unused/LICENSE": "unwanted terms",

		"lib/fork/used/license.go": "package used // unwanted source\n",
	} {
		r.Write(path, content)
	}
	text, err := runScript(t, r.Dir, "licenses", ".")
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	for _, want := range []string{"own terms", "library terms", "library notice", "forked terms", "example.com/lib@v1.0.0: fork/COPYING", "The Go Authors"} {
		if !strings.Contains(text, want) {
			t.Errorf("the text lacks %q", want)
		}
	}
	for _, unwanted := range []string{"unwanted", r.Dir} {
		if strings.Contains(text, unwanted) {
			t.Errorf("the text has %q", unwanted)
		}
	}

	if err := os.Remove(filepath.Join(r.Dir, "lib/License.md")); err != nil {
		t.Fatal(err)
	}
	if text, err := runScript(t, r.Dir, "licenses", "."); err == nil || !strings.Contains(text, "example.com/lib@v1.0.0 has no licence file") {
		t.Errorf("without a licence: got %v and %.200q", err, text)
	}
}
