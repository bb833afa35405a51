package installed

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
)

var writtenDocument = regexp.MustCompile(`(?ms)^cat >(\S+\.cue) <<'END'\n(.*?)^END$`)

func TestTheBackendExamplesFitBesideTheTutorial(t *testing.T) {
	files := fstest.MapFS{}
	for _, s := range readTutorial(t) {
		for _, document := range writtenDocument.FindAllStringSubmatch(s.script, -1) {
			files[document[1]] = &fstest.MapFile{Data: []byte(document[2])}
		}
	}
	lock := func(what string) *alloc.Outcome {
		sources, err := compile.ReadFleet([]source.Snapshot{{FS: files}})
		must(t, err)
		fleet, err := compile.New(sandbox.DefaultLimits).Fleet(t.Context(), sources, compile.FleetOptions{Update: &alloc.Options{}})
		if err != nil {
			t.Fatalf("%s\n%v", what, err)
		}
		if len(fleet.Warnings) > 0 {
			t.Errorf("%s\n%s", what, fleet.Warnings)
		}
		return fleet.Update
	}
	files[alloc.FileName] = &fstest.MapFile{Data: lock("the tutorial").Lock.Bytes()}

	page, err := os.ReadFile("../../docs/backends.md")
	must(t, err)
	var examples []string
	for _, block := range fencedBlock.FindAllStringSubmatch(string(page), -1) {
		if block[1] == "cue" {
			examples = append(examples, block[2])
		}
	}
	for _, example := range append(examples, strings.Join(examples, "")) {
		files["layers/10-base/example.cue"] = &fstest.MapFile{Data: []byte("package topology\n" + example)}
		for _, change := range lock(example).Changes {
			if strings.Contains(change.Line, "services=web") {
				t.Errorf("%s\ndisturbs the tutorial's service: %s %s", example, change.Verb, change.Line)
			}
		}
	}
}
