package docs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers lists the folders of internal/. Each may import only those after it.
var layers = []string{"testkit", "cli", "kube", "status", "host", "announce", "dataplane", "compile", "source", "convert", "model", "text", "system"}

func TestImportsPointOneWay(t *testing.T) {
	const internal = "github.com/vipsmith/vipsmith/internal/"
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "../internal/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	rank := func(path string) int {
		folder, _, _ := strings.Cut(strings.TrimPrefix(path, internal), "/")
		return slices.Index(layers, folder)
	}
	pure := regexp.MustCompile(`/(model|host/(engine|admission|serving|guard))$`)
	impure := regexp.MustCompile(`^(os|net|syscall)$|^(os|net/http|golang.org)|/internal/(announce|dataplane|compile|source|system|host/(health|poll|state))`)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		if rank(paths[0]) < 0 {
			t.Errorf("%s is in no folder that architecture.md describes", paths[0])
		}
		for _, imported := range paths[1:] {
			if strings.HasPrefix(imported, internal) && rank(imported) < rank(paths[0]) {
				t.Errorf("%s imports %s, which is above it", paths[0], imported)
			}
			if pure.MatchString(paths[0]) && impure.MatchString(imported) {
				t.Errorf("%s must do no I/O, and imports %s", paths[0], imported)
			}
		}
	}
}

func TestTheEngineReadsNoClock(t *testing.T) {
	clock := regexp.MustCompile(`time\.(Now|Since|Until|After|Sleep|New\w+|Tick)\(`)
	for _, folder := range []string{"engine", "admission", "serving", "guard"} {
		files, _ := filepath.Glob("../internal/host/" + folder + "/*.go")
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil || (clock.Match(source) && !strings.HasSuffix(file, "_test.go")) {
				t.Errorf("%s calls %s %v", file, clock.Find(source), err)
			}
		}
	}
}
