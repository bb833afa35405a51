package kernel

import "golang.org/x/sys/unix"

// HasCapability reports whether the process has a capability such as
// unix.CAP_NET_RAW. Where a sandbox hides the answer, it says yes.
func HasCapability(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err != nil || sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// MayManageNetwork answers even on a kernel without IPVS, which refuses nothing.
func MayManageNetwork() bool { return HasCapability(unix.CAP_NET_ADMIN) }
