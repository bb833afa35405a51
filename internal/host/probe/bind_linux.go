package probe

import (
	"cmp"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// bind gives a socket its source and a port of its own, before it connects.
func bind(raw syscall.RawConn, source netip.Addr) (port uint16, err error) {
	if !source.IsValid() {
		return 0, nil
	}
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: source.As16()}
	if source.Is4() {
		address = &unix.SockaddrInet4{Addr: source.As4()}
	}
	failure := raw.Control(func(fd uintptr) {
		if err = unix.Bind(int(fd), address); err == nil {
			address, err = unix.Getsockname(int(fd))
		}
	})
	if bound, is := address.(*unix.SockaddrInet4); is {
		port = uint16(bound.Port)
	}
	return port, cmp.Or(failure, err)
}
