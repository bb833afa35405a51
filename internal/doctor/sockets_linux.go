package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/topology"
)

// listener is a socket on which one of the host's programs waits for clients.
type listener struct {
	protocol topology.Protocol
	address  netip.AddrPort
	// program is empty if doctor may not see it.
	program string
}

func (l listener) String() string {
	return fmt.Sprintf("%s %s (%s)", l.protocol, l.address, cmp.Or(l.program, "an unknown program"))
}

// answersOn takes the unspecified IPv6 address to cover IPv4 too, as it does by default.
func (l listener) answersOn(ip netip.Addr) bool {
	bound := l.address.Addr()
	return bound == ip || (bound.IsUnspecified() && (bound.Is6() || ip.Is4()))
}

func readListeners() (listeners []listener, err error) {
	const listening, unconnected = netlink.TCP_LISTEN, netlink.TCP_CLOSE
	programs := programsBySocket()
	for _, kind := range []struct {
		protocol topology.Protocol
		list     func(uint8) ([]*netlink.Socket, error)
		state    uint8
	}{{topology.TCP, netlink.SocketDiagTCP, listening}, {topology.UDP, netlink.SocketDiagUDP, unconnected}} {
		for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
			sockets, err := relist(func() ([]*netlink.Socket, error) { return kind.list(family) })
			if err != nil && family == unix.AF_INET {
				return nil, err
			}
			for _, socket := range sockets {
				if ip, _ := netipx.FromStdIP(socket.ID.Source); socket.State == kind.state && !ip.IsMulticast() {
					program := programs[fmt.Sprintf("socket:[%d]", socket.INode)]
					listeners = append(listeners, listener{kind.protocol, netip.AddrPortFrom(ip, socket.ID.SourcePort), program})
				}
			}
		}
	}
	slices.SortStableFunc(listeners, func(a, b listener) int { return cmp.Compare(a.address.Port(), b.address.Port()) })
	return distinct(listeners), nil
}

func programsBySocket() map[string]string {
	programs := map[string]string{}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		name := readText(dir + "/comm")
		files, _ := os.ReadDir(dir + "/fd")
		for _, file := range files {
			if target, err := os.Readlink(dir + "/fd/" + file.Name()); err == nil {
				programs[target] = name
			}
		}
	}
	return programs
}
