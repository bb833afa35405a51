package lab

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Capture records the frames on one of the host's interfaces until the test ends.
// The result returns those so far, each with its Ethernet header.
func (h *Host) Capture(name string) (frames func() [][]byte) {
	h.t.Helper()
	const everyProtocol = unix.ETH_P_ALL << 8 // in network byte order
	var socket int
	must(h.t, h.Do(func() (err error) {
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	file := os.NewFile(uintptr(socket), "capture")
	h.t.Cleanup(func() { file.Close() })
	must(h.t, unix.Bind(socket, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: h.Link(name).Attrs().Index}))
	var lock sync.Mutex
	var captured [][]byte
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			length, err := file.Read(buffer)
			if err != nil {
				return
			}
			lock.Lock()
			captured = append(captured, slices.Clone(buffer[:length]))
			lock.Unlock()
		}
	}()
	return func() [][]byte {
		lock.Lock()
		defer lock.Unlock()
		return slices.Clone(captured)
	}
}
