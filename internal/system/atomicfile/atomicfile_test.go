//go:build unix

package atomicfile_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/system/atomicfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	info, err := os.Lstat(path)
	must(t, err)
	if string(got) != content || info.Mode() != mode {
		t.Errorf("%s holds %q with mode %s, want %q with %s", path, got, info.Mode(), content, mode)
	}
}

func wantNames(t *testing.T, want string) {
	t.Helper()
	names, err := filepath.Glob("*")
	if got := strings.Join(names, " "); got != want || err != nil {
		t.Errorf("the directory holds %q (%v), want %q", got, err, want)
	}
}

func TestAFileKeepsItsModeAndItsReadersTheOldContent(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, atomicfile.Write("file", []byte("old"), 0o640))
	must(t, os.Link("file", "reader"))
	must(t, atomicfile.Write("file", []byte("new"), 0o600))
	wantFile(t, "file", "new", 0o640)
	wantFile(t, "reader", "old", 0o640)
	wantNames(t, "file reader")
}

func TestALinkKeepsPointingAtItsFile(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("dir", 0o700))
	must(t, os.Symlink("../file", "dir/link"))
	for _, content := range []string{"created", "replaced"} {
		must(t, atomicfile.Write("dir/link", []byte(content), 0o600))
		wantFile(t, "file", content, 0o600)
	}
}

func TestAFailureNamesTheFileAndLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("dir", 0o700))
	for _, path := range []string{"dir", "absent/file"} {
		if err := atomicfile.Write(path, nil, 0o600); err == nil || !strings.HasPrefix(err.Error(), "write "+path+": ") || strings.Contains(err.Error(), "tmp") {
			t.Errorf("writing %s: %v", path, err)
		}
	}
	wantNames(t, "dir")
}

func TestSweepRemovesOnlyTemporaryFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{".vipsmith-tmp-123", ".other"} {
		must(t, os.WriteFile(name, nil, 0o600))
	}
	atomicfile.Sweep(".")
	wantNames(t, ".other")
}
