package vrrp

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// maxStrangers bounds what a router remembers of hosts outside its configuration.
const maxStrangers = 8

// senders is what a router has learnt of such hosts.
type senders struct {
	// related have advertised one of the router's VIPs. The latest is last.
	related []netip.Addr
	// guests get unicast adverts although they are no peers: they are on a newer
	// or an older commit, and would take silence for a dead master.
	guests []guest
}

type guest struct {
	address netip.Addr
	until   time.Time
}

// vet reports a foreign sender, and tells whether its advert counts in the
// election. One with none of our VIPs is another virtual router that has the
// same number. Yielding to it would leave our VIPs with no holder.
func (r *instance) vet(now time.Time, sender netip.Addr, a advert) bool {
	if slices.Contains(r.Members, sender) || slices.Contains(r.Peers, sender) {
		return true
	}
	related := slices.Contains(r.related, sender)
	if !related && slices.ContainsFunc(a.addresses, r.hasVIP) {
		related = true
		r.related = latest(append(r.related, sender))
	}
	if related && !r.Sole && (!r.knowsMembers || sender.IsLinkLocalUnicast()) {
		return true
	}
	detail := "it is no member, but shares a VIP and takes part in the election"
	if !related {
		detail = fmt.Sprintf("it uses this vrid for %s, and is ignored: add the vrid to excludeVRIDs", summarize(a.addresses))
	}
	r.counters.ForeignAdverts++
	r.lastForeign = model.Sighting{Address: sender, Priority: a.priority, At: now, Detail: detail}
	return related
}

func (r *instance) invite(now time.Time, address netip.Addr) {
	if r.Unicast && !slices.Contains(r.Peers, address) {
		r.guests = slices.DeleteFunc(r.guests, func(g guest) bool { return g.address == address })
		r.guests = latest(append(r.guests, guest{address, now.Add(skewGrace)}))
	}
}

func (r *instance) destinations(now time.Time) []netip.Addr {
	switch {
	case r.Unicast:
		destinations := slices.Clone(r.Peers)
		for _, g := range r.guests {
			if now.Before(g.until) && !slices.Contains(r.Peers, g.address) {
				destinations = append(destinations, g.address)
			}
		}
		return destinations
	case r.Family == topology.IPv6:
		return []netip.Addr{group6}
	default:
		return []netip.Addr{group4}
	}
}

func latest[T any](items []T) []T { return items[max(0, len(items)-maxStrangers):] }
