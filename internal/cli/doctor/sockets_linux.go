package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/prometheus/procfs"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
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

//nolint:staticcheck // netlink, which the library prefers, would load modules
func readListeners() (listeners []listener, err error) {
	proc, err := procfs.NewFS("/proc/self")
	if err != nil {
		return nil, err
	}
	tcp4, tcpErr := proc.NetTCP()
	udp4, udpErr := proc.NetUDP()
	if err := cmp.Or(tcpErr, udpErr); err != nil {
		return nil, err
	}
	// A kernel may lack IPv6.
	tcp6, _ := proc.NetTCP6()
	udp6, _ := proc.NetUDP6()
	programs := programsBySocket()
	add := func(protocol topology.Protocol, state uint64, sockets procfs.NetIPSocket) {
		for _, socket := range sockets {
			if ip, _ := netipx.FromStdIP(socket.LocalAddr); socket.St == state {
				program := programs[fmt.Sprintf("socket:[%d]", socket.Inode)]
				listeners = append(listeners, listener{protocol, netip.AddrPortFrom(ip, uint16(socket.LocalPort)), program})
			}
		}
	}
	const listening, unconnected = unix.BPF_TCP_LISTEN, unix.BPF_TCP_CLOSE
	add(topology.TCP, listening, procfs.NetIPSocket(slices.Concat(tcp4, tcp6)))
	add(topology.UDP, unconnected, procfs.NetIPSocket(slices.Concat(udp4, udp6)))
	slices.SortStableFunc(listeners, func(a, b listener) int { return cmp.Compare(a.address.Port(), b.address.Port()) })
	return slicesx.Distinct(listeners), nil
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
