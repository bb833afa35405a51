package vrrp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// addressList is the list of addresses in a router's adverts.
type addressList struct {
	// listed are the lowest VIPs, as many as fit. The others follow unlisted.
	listed []netip.Addr
	// An IPv6 list begins with the virtual router's link-local address. Since
	// keepalived discards a list unlike its own, a peer's choice of that address,
	// or of none, is copied.
	peerLinkLocal netip.Addr
	copiesPeer    bool
}

// listCapacity does not follow the MTU, so that all members list the same VIPs.
func (r *instance) listCapacity() int {
	if r.Family == topology.IPv6 {
		return 89 // with the link-local address, what fits in 1500 bytes
	}
	return 255
}

func (r *instance) relist() {
	r.listed = nil
	unlisted := model.SetOf(r.Unlisted)
	for _, vip := range r.VIPs {
		if !unlisted[vip.IP] && len(r.listed) < r.listCapacity() {
			r.listed = append(r.listed, vip.IP)
		}
	}
	// An advert must list something.
	if r.listed == nil {
		r.listed = []netip.Addr{r.VIPs[0].IP}
	}
	r.listed = slices.Compact(r.listed)
}

func (r *instance) advertised() []netip.Addr {
	if r.Family == topology.IPv4 {
		return r.listed
	}
	if i := slices.IndexFunc(r.listed, netip.Addr.IsLinkLocalUnicast); i >= 0 {
		return slices.Concat(r.listed[i:], r.listed[:i])
	}
	first := r.peerLinkLocal
	if !r.copiesPeer {
		// The address that the virtual MAC 00:00:5e:00:02:VRID would have.
		first = netip.AddrFrom16([16]byte{0xfe, 0x80, 8: 0x02, 0x00, 0x5e, 0xff, 0xfe, 0x00, 0x02, r.VRID})
	}
	if !first.IsValid() {
		return r.listed
	}
	return append([]netip.Addr{first}, r.listed...)
}

// compareList describes how a peer's list differs, and is empty if it does not.
func (r *instance) compareList(heard []netip.Addr) string {
	var linkLocal netip.Addr
	if first := heard[0]; first.Is6() && first.IsLinkLocalUnicast() && !r.hasVIP(first) {
		linkLocal, heard = first, heard[1:]
	}
	heard = slices.SortedFunc(slices.Values(heard), netip.Addr.Compare)
	var differences []string
	if extra := without(heard, r.listed); len(extra) > 0 {
		differences = append(differences, "also lists "+summarize(extra))
	}
	if missing := without(r.listed, heard); len(missing) > 0 {
		differences = append(differences, "lacks "+summarize(missing))
	}
	if len(differences) == 0 {
		r.peerLinkLocal, r.copiesPeer = linkLocal, true
		return ""
	}
	return "it " + strings.Join(differences, ", and ")
}

func without(addresses, sorted []netip.Addr) []netip.Addr {
	var rest []netip.Addr
	for _, address := range addresses {
		if _, found := slices.BinarySearchFunc(sorted, address, netip.Addr.Compare); !found {
			rest = append(rest, address)
		}
	}
	return rest
}

// summarize names the first few items.
func summarize[T fmt.Stringer](items []T) string {
	const maxNamed = 5
	var names []string
	for _, item := range items[:min(len(items), maxNamed)] {
		names = append(names, item.String())
	}
	if len(items) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(items)-maxNamed)
	}
	return strings.Join(names, ", ")
}
