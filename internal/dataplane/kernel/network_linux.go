package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/render"
)

// Network is the addresses and sysctls of one network namespace.
type Network struct {
	lock      lock
	namespace netns.NsHandle
	links     *netlink.Handle // nil once closed
	socket    *socket
}

// OpenNetwork connects to the network namespace at the given path, or to the
// current one when the path is empty. Reading needs no privilege.
func OpenNetwork(namespacePath string) (*Network, error) {
	target, err := openNamespace(namespacePath)
	if err != nil {
		return nil, err
	}
	network := &Network{lock: make(lock, 1), namespace: target}
	if network.socket, err = openSocket(target, unix.NETLINK_ROUTE, maxPageSize); err != nil {
		return nil, errors.Join(err, network.Close())
	}
	if network.links, err = netlink.NewHandleAt(target, unix.NETLINK_ROUTE); err == nil {
		err = network.links.SetSocketTimeout(replyTimeout)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open a netlink socket: %w", err), network.Close())
	}
	return network, nil
}

// Close waits for the call in progress. It leaves the addresses as they are.
func (n *Network) Close() error {
	return n.lock.do(context.Background(), func() error {
		if n.socket != nil {
			n.socket.close()
		}
		if n.links != nil {
			n.links.Close()
			n.links = nil
		}
		if n.namespace.IsOpen() {
			return n.namespace.Close()
		}
		return nil
	})
}

// whileOpen runs f under the lock. The guard matters: a closed netlink.Handle would
// carry on in the current namespace.
func (n *Network) whileOpen(ctx context.Context, f func() error) error {
	return n.lock.do(ctx, func() error {
		if n.links == nil {
			return net.ErrClosed
		}
		return f()
	})
}

// StaticAddresses lists the /32 and /128 addresses that never expire, whoever
// added them. A leased VIP is left out, so that a diff makes it static when it
// is desired, and never deletes it from under its holder.
func (n *Network) StaticAddresses(ctx context.Context) ([]render.Address, error) {
	return n.addresses(ctx, func(a netlink.Addr) bool { return isSingle(a) && a.Flags&unix.IFA_F_PERMANENT != 0 })
}

// LeasedAddresses lists the /32 and /128 addresses that have a lifetime.
func (n *Network) LeasedAddresses(ctx context.Context) ([]render.Address, error) {
	return n.addresses(ctx, func(a netlink.Addr) bool { return isSingle(a) && a.Flags&unix.IFA_F_PERMANENT == 0 })
}

// InterfaceOf names the interface that holds an address, with any prefix length.
func (n *Network) InterfaceOf(ctx context.Context, ip netip.Addr) (string, error) {
	holders, err := n.addresses(ctx, func(a netlink.Addr) bool { return ipOf(a) == ip })
	if err != nil {
		return "", err
	}
	if len(holders) == 0 {
		return "", fmt.Errorf(`no interface holds %s: correct the gateway's "address", or set its "interface"`, ip)
	}
	return holders[0].Interface, nil
}

func isSingle(address netlink.Addr) bool {
	length, size := address.Mask.Size()
	return length == size && address.Peer == nil
}

func ipOf(address netlink.Addr) netip.Addr {
	ip, _ := netip.AddrFromSlice(address.IP)
	return ip
}

// addresses returns those that keep accepts, sorted by IP and interface.
func (n *Network) addresses(ctx context.Context, keep func(netlink.Addr) bool) ([]render.Address, error) {
	all, links, err := n.listAddresses(ctx)
	if err != nil {
		return nil, err
	}
	var kept []render.Address
	for _, address := range all {
		if keep(address) {
			kept = append(kept, render.Address{IP: ipOf(address), Interface: links[address.LinkIndex].Attrs().Name})
		}
	}
	slices.SortFunc(kept, func(a, b render.Address) int {
		return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Interface, b.Interface))
	})
	return kept, nil
}

func retryDump[T any](dump func() ([]T, error)) ([]T, error) {
	for attempt := range readAttempts {
		if entries, err := dump(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return entries, err
		}
		time.Sleep(time.Duration(attempt) * retryPause)
	}
	return nil, ErrUnsettled
}
