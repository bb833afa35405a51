// Package kernel reads and changes a Linux host's IPVS table, addresses and
// sysctls. It logs nothing.
//
// IPVS and Network have sockets of their own, so a long IPVS write never delays
// a VIP, and VIPs work on a kernel without IPVS. Both are safe for concurrent
// use.
//
// moby/ipvs reads the timeouts and a drain's connections, and is the tests' independent reader.
// It is not enough for the table. It writes one rule per round trip, with no
// tunnel options, and turns a destination of the other family into a wrong
// address. It reads weights modulo 65536, packet counters in 32 bits, and long
// dumps with no check for skipped entries. It has no sync daemon. Those
// messages are built here.
package kernel

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/hashicorp/go-multierror"
)

var (
	// ErrNoIPVS means that the kernel has no IPVS and could not load it.
	ErrNoIPVS = errors.New(`this kernel has no IPVS: run "modprobe ip_vs" on the host, or boot a kernel built with CONFIG_IP_VS`)
	// ErrNoPrivilege means that the process lacks CAP_NET_ADMIN.
	ErrNoPrivilege = errors.New("no privilege to manage the network: run as root or with CAP_NET_ADMIN, and not in a rootless container")
	// ErrUnsettled means that another program changed the table under every attempt to read it.
	ErrUnsettled = errors.New("another program keeps changing what is being read: try again once it has finished")
	// ErrSyncRunning means that a different sync daemon of the same state runs.
	ErrSyncRunning = errors.New("a host has only one sync daemon of each state")
	// ErrCrossFamilySync comes from whichever of the two is asked for second.
	ErrCrossFamilySync = errors.New("IPVS cannot sync connections on a host that has a destination of another family than its service: " +
		`do without "tunnel.crossFamily" or without connection sync here`)
)

// Failure is one operation that did not succeed.
type Failure struct { //nolint:errname // callers list these, and never match on the type
	error
	// Index is the operation's position in the list that was applied.
	Index int
}

func (f *Failure) Unwrap() error { return f.error }

// Failures lists, in order, the failed operations behind an error from
// IPVS.Apply or Network.Apply. Every other operation succeeded.
func Failures(err error) (failures []*Failure) {
	all, _ := errors.AsType[*multierror.Error](err)
	for _, one := range all.WrappedErrors() {
		if failure, ok := errors.AsType[*Failure](one); ok {
			failures = append(failures, failure)
		}
	}
	return failures
}

// collectFailures joins the outcomes that are errors, each with its operation.
func collectFailures[O fmt.Stringer](operations []O, outcomes []error) error {
	var all *multierror.Error
	for i, err := range outcomes {
		if err != nil {
			all = multierror.Append(all, &Failure{fmt.Errorf("%s: %w", operations[i], err), i})
		}
	}
	return all.ErrorOrNil()
}

// Timeouts say how long a silent connection stays in a Load, and so how long a
// drain can wait for a client that has gone.
type Timeouts struct {
	// TCP is for an established connection, and TCPFin for a half-closed one.
	TCP, TCPFin, UDP time.Duration
}

// InterfaceAddress is an address that the host holds.
type InterfaceAddress struct {
	// Prefix has the address itself, and the length of its subnet.
	Prefix    netip.Prefix
	Interface string
	// Primary says that it is the first of its family on a real link.
	Primary bool
}

// Route is a prefix, and an interface that leads to it.
type Route struct {
	Prefix    netip.Prefix
	Interface string
}

// MAC is an Ethernet address.
type MAC [6]byte

// LinkEvent says that an interface, or one of its addresses or routes, has come, changed or gone.
type LinkEvent struct {
	Kind LinkEventKind
	// Interface is empty for a route with several next hops.
	Interface string
	// Prefix is a route's, or an address with the length of its subnet.
	Prefix  netip.Prefix
	Deleted bool
}

// LinkEventKind is what a LinkEvent is about.
type LinkEventKind uint8

// The kinds.
const (
	LinkItself LinkEventKind = iota
	AddressEvent
	RouteEvent
)
