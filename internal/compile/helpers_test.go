package compile

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
)

func documentOf(lines ...string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("package topology\n" + strings.Join(lines, "\n"))}
}

func sourcesOf(t *testing.T, files fs.FS, host string) *Sources {
	t.Helper()
	sources, err := ReadHost([]source.Snapshot{{FS: files}}, host)
	if err != nil {
		t.Fatal(err)
	}
	return sources
}

// refusal returns why a repository is invalid, and how many directories it took to find out.
func refusal(t *testing.T, files fs.FS) (string, int) {
	t.Helper()
	compiler := New(sandbox.DefaultLimits)
	_, _, err := compiler.Host(t.Context(), sourcesOf(t, files, "gw"), "gw")
	invalid, ok := errors.AsType[*InvalidError](err)
	if !ok {
		t.Fatalf("got %v, want diagnostics", err)
	}
	return invalid.Diagnostics.String(), compiler.Evaluations()
}
