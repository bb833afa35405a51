package kernel

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// SyncIsCutOff reports whether a daemon of the current namespace has lost the link or the address with
// which it started. The kernel goes on listing such a daemon, which never works again.
func (n *Network) SyncIsCutOff(ctx context.Context, daemon model.SyncDaemon) bool {
	if daemon.State == model.SyncBackup {
		return hasLeftGroup(daemon)
	}
	// IPv6 goes on sending from an address that the host no longer has.
	if !daemon.Group.Addr().Is4() {
		return false
	}
	usable, err := n.addresses(ctx, func(a netlink.Addr) bool { return ipOf(a).Is4() && a.Scope == unix.RT_SCOPE_UNIVERSE })
	// On a link with no address the sender borrows another link's, which its peers may refuse.
	isElsewhere := func(a render.Address) bool { return a.Interface != daemon.Interface }
	if own := slices.DeleteFunc(slices.Clone(usable), isElsewhere); len(own) > 0 {
		usable = own
	}
	sources, isUsable := sourcesToward(daemon.Group), model.IPs(usable)
	return err == nil && len(usable) > 0 && slices.ContainsFunc(sources, func(source netip.Addr) bool { return !isUsable[source] })
}

// A membership ends with its link, whatever name and index the next one has.
func hasLeftGroup(receiver model.SyncDaemon) bool {
	links, err := net.Interfaces()
	at := slices.IndexFunc(links, func(link net.Interface) bool { return link.Name == receiver.Interface })
	if at < 0 {
		return err == nil
	}
	// An empty list may also mean that /proc is unreadable, but a link that is up is always in some group.
	groups, _ := links[at].MulticastAddrs()
	isUnknown := len(groups) == 0 && links[at].Flags&net.FlagUp != 0
	return !isUnknown && !slices.ContainsFunc(groups, func(group net.Addr) bool { return group.String() == receiver.Group.Addr().String() })
}

// sourcesToward lists the addresses of the UDP sockets that are connected to an IPv4 group.
func sourcesToward(group netip.AddrPort) (sources []netip.Addr) {
	sockets, _ := os.ReadFile("/proc/net/udp")
	remote := fmt.Sprintf(" %08X:%04X ", binary.NativeEndian.Uint32(group.Addr().AsSlice()), group.Port())
	for line := range strings.Lines(string(sockets)) {
		// A line starts with "NUMBER: LOCAL:PORT REMOTE:PORT".
		before, _, found := strings.Cut(line, remote)
		if fields := strings.Split(before, ":"); found && len(fields) == 3 {
			number, _ := strconv.ParseUint(strings.TrimSpace(fields[1]), 16, 32)
			sources = append(sources, netip.AddrFrom4([4]byte(binary.NativeEndian.AppendUint32(nil, uint32(number)))))
		}
	}
	return sources
}
