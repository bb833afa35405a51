package doctor

import (
	"cmp"
	"errors"
	"os"
	"os/user"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// account is the user that runs the agent.
type account struct {
	name, group, home string
	uid, gid          int
	groups            []int
}

// findAccount takes a name or a number. Empty means the caller.
func findAccount(name string) (account, error) {
	found, err := user.Lookup(name)
	if name == "" || err != nil {
		found, err = user.LookupId(cmp.Or(name, strconv.Itoa(os.Getuid())))
	}
	if uid := strconv.Itoa(os.Getuid()); err != nil && name == "" {
		found = &user.User{Username: uid, Uid: uid, Gid: strconv.Itoa(os.Getgid())}
	} else if err != nil {
		return account{}, err
	}
	a := account{name: found.Username, group: found.Gid, home: found.HomeDir}
	a.uid, _ = strconv.Atoi(found.Uid)
	a.gid, _ = strconv.Atoi(found.Gid)
	if group, err := user.LookupGroupId(found.Gid); err == nil {
		a.group = group.Name
	}
	groups, _ := found.GroupIds()
	for _, group := range groups {
		if id, err := strconv.Atoi(group); err == nil {
			a.groups = append(a.groups, id)
		}
	}
	return a, nil
}

func (a account) isCaller() bool { return a.uid == os.Getuid() }

// asReal makes access(2) answer for the account during f, so that the kernel
// itself applies modes and ACLs. It changes the real IDs of one thread only.
func (a account) asReal(f func()) error {
	if a.isCaller() {
		f()
		return nil
	}
	uid, gid := os.Getuid(), os.Getgid()
	groups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = setRealIDs(a.uid, a.gid, a.groups); err == nil {
		f()
	}
	return errors.Join(err, setRealIDs(uid, gid, groups))
}

// setRealIDs avoids the library's Setresuid, which changes every thread.
func setRealIDs(uid, gid int, groups []int) error {
	const unchanged = ^uintptr(0)
	if err := unix.Setgroups(groups); err != nil {
		return err
	}
	for _, call := range [][2]int{{unix.SYS_SETRESGID, gid}, {unix.SYS_SETRESUID, uid}} {
		if _, _, errno := unix.RawSyscall(uintptr(call[0]), uintptr(call[1]), unchanged, unchanged); errno != 0 {
			return errno
		}
	}
	return nil
}
