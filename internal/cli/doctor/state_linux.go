package doctor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/host/state"
)

func (e *exam) checkState() {
	dir := realPath(e.StateDir)
	if !e.unit.mayWrite(dir) {
		e.fail("ProtectSystem= in vipsmith.service makes %s read-only", dir).fix(`add it to ReadWritePaths= with "systemctl edit vipsmith"`)
	}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		e.checkNewStateDir(dir)
		return
	case !e.account.isCaller() && (errors.Is(err, fs.ErrPermission) || errors.Is(e.stateErr, fs.ErrPermission)):
		e.skip("cannot read %s", dir).fix(runAsRoot)
		return
	case err == nil && !info.IsDir(), errors.Is(err, unix.ENOTDIR):
		e.fail("%s is not a directory", dir).fix("give another --state-dir")
		return
	}
	if e.mayUse("the state directory", dir, unix.F_OK) {
		e.checkStateAccess(dir)
	}
	e.checkFreeSpace(dir)
	if e.stateErr != nil && !errors.Is(e.stateErr, fs.ErrPermission) {
		e.fail("the agent cannot start: %v", e.stateErr)
	}
	for _, damage := range e.saved.Damage {
		e.warn("%v", damage).fix("start or restart the agent, which sets the file aside, and check the disk")
	}
	if e.saved.Plan != nil {
		e.otherwiseOK("%s holds the plan of %s", dir, e.saved.Applied.Current().Name())
	}
	e.otherwiseOK("%s holds no plan yet", dir)
}

func (e *exam) checkNewStateDir(dir string) {
	parent := filepath.Dir(dir)
	for errors.Is(unix.Access(parent, unix.F_OK), fs.ErrNotExist) {
		parent = filepath.Dir(parent)
	}
	var err error
	if !e.unit.creates(dir) {
		e.asAgent(func() { err = unix.Access(parent, unix.W_OK|unix.X_OK) })
	}
	if errors.Is(err, fs.ErrPermission) {
		e.fail("the user %s cannot create %s", e.account.name, dir).fix("create it for that user").
			run(shell("install", "-d", "-m", "700", "-o", e.account.name, "-g", e.account.group, dir))
	}
	e.checkFreeSpace(parent)
	e.otherwiseOK("%s will be created at the first start", dir)
}

func (e *exam) checkStateAccess(dir string) {
	// A directory that no agent has used may hold anything, which is not ours to give away.
	entries, _ := os.ReadDir(dir)
	ours := state.WasUsed(dir) || len(entries) == 0
	denied := e.deniedBelow(dir, unix.R_OK|unix.W_OK|unix.X_OK, func(fs.DirEntry) bool { return ours })
	if len(denied) == 0 {
		return
	}
	finding := e.fail("the user %s cannot use all of %s", e.account.name, dir).list(denied)
	if ours {
		finding.fix("give it to that user, or name the user that runs the agent with --agent-user").run(shell("chown", "-R", e.account.name+":"+e.account.group, dir))
	} else {
		finding.fix("it has other uses: give --state-dir a directory of its own")
	}
}

func (e *exam) checkFreeSpace(dir string) {
	const minFree = 1 << 20
	var disk unix.Statfs_t
	switch {
	case unix.Statfs(dir, &disk) != nil:
	case disk.Flags&unix.ST_RDONLY != 0:
		e.fail("%s is on a read-only file system", dir).fix("mount it writable, or give another --state-dir")
	case disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < minFree:
		e.fail("the file system of %s is full, and the agent holds a commit that it cannot record", dir).fix("free some space there")
	}
}
