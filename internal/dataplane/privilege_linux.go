package dataplane

import "golang.org/x/sys/unix"

// privileged answers even on a kernel without IPVS, which refuses nothing.
func privileged() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err != nil || sets[0].Effective&(1<<unix.CAP_NET_ADMIN) != 0
}
