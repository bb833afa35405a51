package doctor

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// asAgent runs f, whose calls of unix.Access then answer for the agent's user.
// If that is impossible, it skips the present check.
func (e *exam) asAgent(f func()) bool {
	if e.account.asReal(f) == nil {
		return true
	}
	if last := e.findings[len(e.findings)-1]; last.Check != e.check || last.Result != Skipped {
		e.skip("cannot tell which files the user %s may use", e.account.name).fix(runAsRoot)
	}
	return false
}

const settingsDir = "/etc/vipsmith"

// isOurs tells whether a command may change a file's group or mode. Elsewhere
// another program may depend on them, as OpenSSH does.
func isOurs(path string) bool { return isBelow(path, realPath(settingsDir)) }

// mayUse fails the present check if the agent's user is denied a file, or a
// directory on the way to it. It leaves a missing file to its caller.
func (e *exam) mayUse(what, path string, mode uint32) bool {
	path = realPath(path)
	if setting := e.unit.hiding(path); setting != "" {
		e.fail("%s= in vipsmith.service hides %s, %s", setting, path, what).
			fix("move it under /etc/vipsmith or /srv or, if the agent is not that service, give --agent-user")
		return false
	}
	var closed string
	var err error
	if !e.asAgent(func() { closed, err = closedAncestor(path), unix.Access(path, mode) }) {
		return false
	}
	verb, grant := "read", "g+r"
	if mode&unix.X_OK != 0 {
		verb, grant = "run", "g+rx"
	}
	switch {
	case closed != "":
		finding := e.fail("the user %s cannot enter %s, which holds %s", e.account.name, closed, what)
		if isOurs(closed) {
			finding.fix("open the directory to its group").run(andThen(shell("chgrp", e.account.group, closed), shell("chmod", "g+rx", closed)))
		} else {
			finding.fix("move it under /etc/vipsmith, or let that user into the directory")
		}
	case errors.Is(err, fs.ErrPermission) && e.account.uid == 0:
		e.fail("root cannot %s %s, %s", verb, path, what).fix("change its mode").run(shell("chmod", "u"+grant[1:], path))
	case errors.Is(err, fs.ErrPermission) && !isOurs(path):
		e.fail("the user %s cannot %s %s, %s", e.account.name, verb, path, what).
			fix("put a copy in %s that the group %s can %s, and name that", settingsDir, e.account.group, verb)
	case errors.Is(err, fs.ErrPermission):
		e.fail("the user %s cannot %s %s, %s", e.account.name, verb, path, what).fix("open it to that user's group").
			run(andThen(shell("chgrp", e.account.group, path), shell("chmod", grant, path)))
	default:
		return true
	}
	return false
}

// realPath is absolute, so that no command can take it for an option.
func realPath(path string) string {
	path, _ = filepath.Abs(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func closedAncestor(path string) (closed string) {
	for dir := filepath.Dir(path); dir != "/" && dir != "."; dir = filepath.Dir(dir) {
		if errors.Is(unix.Access(dir, unix.X_OK), fs.ErrPermission) {
			closed = dir
		}
	}
	return closed
}

// deniedBelow lists the directories and files of a tree that the agent's user cannot use.
func (e *exam) deniedBelow(root string, dirMode uint32, isWanted func(fs.DirEntry) bool) (denied []string) {
	e.asAgent(func() {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // the callback never fails
			if entry == nil || err != nil {
				return fs.SkipDir
			}
			mode, wanted := uint32(unix.R_OK), path == root || isWanted(entry)
			if entry.IsDir() {
				mode = dirMode
			}
			refused := wanted && errors.Is(unix.Access(path, mode), fs.ErrPermission)
			if refused {
				denied = append(denied, path)
			}
			if entry.IsDir() && (refused || !wanted) {
				return fs.SkipDir
			}
			return nil
		})
	})
	return denied
}

func everyEntry(fs.DirEntry) bool { return true }
