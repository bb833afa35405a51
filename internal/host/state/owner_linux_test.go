//go:build network

package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

var serviceUser = dirOwner{uid: 65534, gid: 65533}

// directoryOfService has the named files, all of them the service user's.
func directoryOfService(t *testing.T, files ...string) string {
	path := t.TempDir()
	must(t, os.Chown(path, serviceUser.uid, serviceUser.gid))
	for _, name := range files {
		must(t, os.WriteFile(filepath.Join(path, name), nil, 0o600))
		must(t, os.Chown(filepath.Join(path, name), serviceUser.uid, serviceUser.gid))
	}
	return path
}

func expectOwner(t *testing.T, path string, want dirOwner) {
	t.Helper()
	if got := ownerOf(path); got == nil || *got != want {
		t.Errorf("%s belongs to %v, want %v", path, got, want)
	}
}

func TestRootLeavesNothingOfItsOwnInTheServicesDirectory(t *testing.T) {
	for _, files := range [][]string{nil, {lockFile, "orders.json"}} {
		path := directoryOfService(t, files...)
		d, err := Open(path, false)
		must(t, err)
		must(t, d.Save(model.Save{Records: model.Records{Orders: &model.Orders{}}}).Err)
		must(t, os.MkdirAll(filepath.Join(path, "git", "cache"), 0o700))
		// This is what tells systemd, if the process is killed now.
		expectOwner(t, path, dirOwner{})

		d.Close()
		must(t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
			expectOwner(t, path, serviceUser)
			return err
		}))
	}
}

func TestRootGivesAwayNothingInADirectoryWithOtherUses(t *testing.T) {
	path := directoryOfService(t, "notes.txt")
	d, err := Open(path, false)
	must(t, err)
	expectOwner(t, path, serviceUser)
	d.Close()
	expectOwner(t, filepath.Join(path, lockFile), dirOwner{})
}

func TestRootFollowsNoLinkInTheServicesDirectory(t *testing.T) {
	for name, files := range map[string][]string{plansDir: {lockFile}, "orders.json": {lockFile}, lockFile: nil} {
		path, outside := directoryOfService(t, files...), t.TempDir()
		must(t, os.Symlink(outside, filepath.Join(path, name)))
		if _, err := Open(path, false); !errors.Is(err, errLink) {
			t.Errorf("with a link as %s: got %v", name, err)
		}
		expectOwner(t, path, serviceUser)
		expectOwner(t, outside, dirOwner{})
	}
}
