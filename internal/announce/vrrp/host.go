package vrrp

import (
	"net"
	"net/netip"
	"slices"
	"time"
)

// host is a snapshot of a network namespace's interfaces, by name.
type host map[string]*link

type link struct {
	index     int
	up        bool
	hardware  net.HardwareAddr
	addresses []linkAddress
}

type linkAddress struct {
	prefix netip.Prefix
	// tentative marks an IPv6 address that has not passed duplicate detection.
	tentative bool
	permanent bool
	// remaining is the lifetime of an address that is not permanent.
	remaining time.Duration
}

// isLease reports whether the address has the form that a speaker gives to VIPs.
func (a linkAddress) isLease() bool { return a.prefix.IsSingleIP() && !a.permanent }

func (l *link) holds(ip netip.Addr) bool {
	return slices.ContainsFunc(l.addresses, func(a linkAddress) bool { return a.prefix.Addr() == ip })
}

func (l *link) reaches(ip netip.Addr) bool {
	return slices.ContainsFunc(l.addresses, func(a linkAddress) bool { return a.prefix.Contains(ip) })
}

// holderOf names the interface that holds an address. Of several, it prefers
// one that is no loopback, and then the first by name.
func (h host) holderOf(ip netip.Addr) string {
	holder := ""
	for name, l := range h {
		if l.holds(ip) && (holder == "" || holder == "lo" || name != "lo" && name < holder) {
			holder = name
		}
	}
	return holder
}
