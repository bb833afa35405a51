package health

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// nearbyRoundTrip is how long a batch waits for its handshakes before each that
// is left gets a goroutine.
const nearbyRoundTrip = 2 * time.Millisecond

// handshake is a connection in progress.
type handshake struct {
	attempt
	fd int
}

// connectAll is probeTCP for a batch of checks that neither send nor expect, at
// about half the CPU: backends that answer promptly cost no goroutine, timer or
// registration with the poller. It reports each attempt as soon as it ends.
func connectAll(batch []attempt, report func(attempt, error)) {
	pending := make([]handshake, 0, len(batch))
	for _, a := range batch {
		a.started = time.Now()
		fd, err := startConnect(a.target.address)
		if err != nil {
			report(a, err)
			continue
		}
		pending = append(pending, handshake{a, fd})
	}
	if pending = reportReady(pending, report); len(pending) > 0 {
		time.Sleep(nearbyRoundTrip)
		pending = reportReady(pending, report)
	}
	var stragglers sync.WaitGroup
	for _, h := range pending {
		stragglers.Go(func() { report(h.attempt, h.await()) })
	}
	stragglers.Wait()
}

func startConnect(address netip.AddrPort) (int, error) {
	family, port := unix.AF_INET6, int(address.Port())
	var peer unix.Sockaddr
	if address.Addr().Is4() {
		family, peer = unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: port}
	} else {
		peer = &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	// As in dial, closing resets the connection.
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	if err := unix.Connect(fd, peer); err != nil && !errors.Is(err, unix.EINPROGRESS) {
		unix.Close(fd)
		return 0, os.NewSyscallError("connect", err)
	}
	return fd, nil
}

// reportReady reports and closes the handshakes that have ended, and returns the rest.
func reportReady(pending []handshake, report func(attempt, error)) []handshake {
	rest := pending[:0]
	for _, h := range pending {
		ended, err := h.outcome()
		if !ended {
			rest = append(rest, h)
			continue
		}
		unix.Close(h.fd)
		report(h.attempt, err)
	}
	return rest
}

// await waits for the handshake in the runtime's poller, and closes it.
func (h handshake) await() error {
	socket := os.NewFile(uintptr(h.fd), "socket")
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	if socket.SetWriteDeadline(h.started.Add(h.target.check.timeout)) != nil {
		// NewFile hides why the poller refused the socket, which only a shortage explains.
		return os.NewSyscallError("epoll_ctl", unix.ENOMEM)
	}
	defer context.AfterFunc(h.ctx, func() { _ = socket.SetWriteDeadline(time.Now()) })()
	interrupted := raw.Write(func(uintptr) bool {
		var ended bool
		ended, err = h.outcome()
		return ended
	})
	if interrupted == nil {
		return err
	}
	// If this process was held up past the deadline, the backend may have answered in time.
	if ended, err := h.outcome(); ended {
		return err
	}
	return interrupted
}

func (h handshake) outcome() (ended bool, err error) {
	polled := []unix.PollFd{{Fd: int32(h.fd), Events: unix.POLLOUT}}
	for {
		if _, err = unix.Poll(polled, 0); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	switch {
	case err != nil:
		return true, os.NewSyscallError("poll", err)
	case polled[0].Revents == 0:
		return false, nil
	case polled[0].Revents == unix.POLLOUT && h.reachedItself():
		return true, os.NewSyscallError("connect", unix.ECONNREFUSED)
	case polled[0].Revents == unix.POLLOUT:
		return true, nil
	}
	code, err := unix.GetsockoptInt(h.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return true, os.NewSyscallError("getsockopt", err)
	}
	// These come only after a backend has accepted, and then hung up.
	if errno := unix.Errno(code); errno != 0 && errno != unix.ECONNRESET && errno != unix.EPIPE {
		return true, os.NewSyscallError("connect", errno)
	}
	return true, nil
}

// reachedItself detects a closed port of this host that the kernel happened to
// choose as the source port too, which TCP takes for a simultaneous open.
func (h handshake) reachedItself() bool {
	local, _ := unix.Getsockname(h.fd)
	address := h.target.address
	switch local := local.(type) {
	case *unix.SockaddrInet4:
		return local.Port == int(address.Port()) && netip.AddrFrom4(local.Addr) == address.Addr()
	case *unix.SockaddrInet6:
		return local.Port == int(address.Port()) && netip.AddrFrom16(local.Addr) == address.Addr()
	}
	return false
}
