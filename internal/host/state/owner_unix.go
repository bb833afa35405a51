//go:build unix

package state

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A dirOwner is the user, such as the service's, in whose state directory root
// runs a command. A file of root's that stayed there would lock that user out.
type dirOwner struct{ uid, gid int }

// otherOwnerOf returns nil unless root is about to use a directory of another user
// that holds nothing yet, or that user's state. Others, such as a home, stay as they are.
func otherOwnerOf(path string) *dirOwner {
	owner := ownerOf(path)
	if os.Geteuid() != 0 || owner == nil || owner.uid == 0 {
		return nil
	}
	locker := ownerOf(filepath.Join(path, lockFile))
	if entries, _ := os.ReadDir(path); len(entries) > 0 && (locker == nil || locker.uid != owner.uid) {
		return nil
	}
	return owner
}

func ownerOf(path string) *dirOwner {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	return &dirOwner{int(stat.Uid), int(stat.Gid)}
}

// takeOver makes the directory itself root's until giveBack. So the owner can plant
// no link meanwhile, and if root's command is killed, systemd sees the wrong
// owner at the service's next start and mends all that is inside.
func (l *dirOwner) takeOver(path string) (giveBack func(), err error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	giveBack = func() {
		defer root.Close()
		// The directory goes last, and only if nothing is left for systemd to mend.
		if walk(root, func(name string, _ fs.DirEntry) error { return root.Lchown(name, l.uid, l.gid) }) == nil {
			_ = root.Chown(".", l.uid, l.gid)
		}
	}
	// Without CAP_CHOWN, as in a container, root can neither take nor give.
	if root.Chown(".", 0, 0) != nil {
		return nil, root.Close()
	}
	return giveBack, walk(root, func(name string, entry fs.DirEntry) error {
		if entry.Type() == fs.ModeSymlink {
			return fmt.Errorf("%s: %w", filepath.Join(path, name), errLink)
		}
		return nil
	})
}

// walk visits all that is inside the root.
func walk(root *os.Root, visit func(name string, entry fs.DirEntry) error) error {
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		return visit(name, entry)
	})
}
