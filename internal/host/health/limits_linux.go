package health

import (
	"math"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

func descriptorLimit() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return 1024
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// growBuffers makes room in a shared socket for bursts of replies, and for
// requests that wait for a dead neighbor's link address. Without CAP_NET_ADMIN
// it gets what net.core.rmem_max and wmem_max allow.
func growBuffers(conn net.PacketConn) {
	const size = 8 << 20
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for _, option := range []int{unix.SO_RCVBUF, unix.SO_SNDBUF, unix.SO_RCVBUFFORCE, unix.SO_SNDBUFFORCE} {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, option, size)
		}
	})
}
