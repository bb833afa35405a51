// Package released holds a test's subject to what releases have promised.
package released

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

// Keep compares what exists now with testdata/released/NAME.txt. A line of that
// file must never go, and a new one is added when RELEASE_NEW_NAMES is set.
func Keep(t testing.TB, name string, current []string) {
	t.Helper()
	path := filepath.Join("testdata", "released", name+".txt")
	content, _ := os.ReadFile(path) // without the file, every line is new
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	if gone := model.Without(promised, current); len(gone) > 0 {
		t.Errorf("%s promises these, and users may rely on them:\n%s", path, strings.Join(gone, "\n"))
	}
	added := model.Without(current, promised)
	if len(added) == 0 {
		return
	}
	if os.Getenv("RELEASE_NEW_NAMES") == "" {
		t.Fatalf("to keep these for good, run this test with RELEASE_NEW_NAMES=1:\n%s", strings.Join(added, "\n"))
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(promised, added...))))
	if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}
