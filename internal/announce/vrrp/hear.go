package vrrp

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// hear takes a packet that arrived on a channel.
func (m *machine) hear(now time.Time, on channel, p packet) {
	r := m.byID[routerID{channel: on, vrid: p.vrid()}]
	if r == nil || m.stopped || p.source == r.Source {
		return
	}
	a, err := r.admit(p)
	if err != nil {
		r.counters.InvalidAdverts++
		r.lastInvalid = model.Sighting{Address: p.source, At: now, Detail: err.Error()}
		return
	}
	if !r.vet(now, p.source, a) {
		return
	}
	if difference := r.compareList(a.addresses); difference != "" {
		r.counters.AddressMismatches++
		r.lastMismatch = model.Sighting{Address: p.source, Priority: a.priority, At: now, Detail: difference}
	}
	if !p.destination.IsMulticast() {
		r.invite(now, p.source)
	}
	if r.role == model.Master {
		m.contest(now, r, p.source, a)
	}
	if r.role != model.Master {
		m.follow(now, r, p.source, a)
	}
}

// addressee returns the unicast router that a peer's packet is for, on whichever link it came.
func (m *machine) addressee(family topology.Family, p packet) (found *instance) {
	if p.destination.IsMulticast() {
		return nil
	}
	for _, r := range m.routers {
		if r.VRID != p.vrid() || r.Family != family || !r.Unicast || r.id.clash > 0 || !slices.Contains(r.Peers, p.source) {
			continue
		}
		// Two links may have the same VRID and the same peers.
		if a, _ := p.decode(); found == nil || slices.ContainsFunc(a.addresses, r.hasVIP) {
			found = r
		}
	}
	return found
}

// admit decodes a packet that the router may act on. A version or an interval
// unlike its own is no reason to refuse: members change them at different times.
func (r *instance) admit(p packet) (advert, error) {
	routedPeer := !p.destination.IsMulticast() && slices.Contains(r.Peers, p.source)
	if p.hops != onLinkHops && !routedPeer {
		return advert{}, fmt.Errorf("its TTL is %d, not %d", p.hops, onLinkHops)
	}
	a, err := p.decode()
	switch {
	case err != nil || r.Version == 3:
		return a, err
	case a.auth.kind != r.auth.kind:
		return advert{}, errors.New("only one side has a password")
	case !r.accepts(a.auth):
		return advert{}, errors.New("its password differs")
	}
	return a, nil
}

func (r *instance) accepts(heard authentication) bool {
	isHeard := func(own authentication) bool {
		return subtle.ConstantTimeCompare(heard.password[:], own.password[:]) == 1
	}
	return isHeard(r.auth) || slices.ContainsFunc(r.otherAuths, isHeard)
}

// follow is a backup's reaction to an advert.
func (m *machine) follow(now time.Time, r *instance, sender netip.Addr, a advert) {
	r.masterInterval, r.excused = a.interval, false
	if a.priority == resignation {
		r.master, r.masterPriority, r.preemptAt = netip.Addr{}, 0, time.Time{}
		r.downAt = now.Add(r.skew())
		return
	}
	if r.Sole && !r.master.IsValid() {
		m.pending.claimsChanged = true
	}
	r.master, r.masterPriority, r.masterEnds = sender, a.priority, now.Add(r.downInterval())
	if r.resigned && r.carried != nil && !m.handoverEnds.IsZero() && a.priority < uint8(r.Proven) {
		m.abandonHandover(now, fmt.Errorf("%s cannot serve %s, so this host keeps serving: see its status", sender, r))
		return
	}
	m.planTakeover(now, r, a.priority)

	// A master on an older commit may not know a carried VIP yet.
	var unlisted []render.Address
	if !m.handedOver && len(a.addresses) < r.listCapacity() {
		for _, vip := range r.carried {
			if !slices.Contains(a.addresses, vip.IP) && !slices.Contains(r.Unlisted, vip.IP) {
				unlisted = append(unlisted, vip)
			}
		}
	}
	if r.inherits || len(unlisted) != len(r.carried) {
		m.letGo(r)
		r.carried = unlisted
	}
}

// planTakeover decides how long a backup lets a live master be.
func (m *machine) planTakeover(now time.Time, r *instance, masterPriority uint8) {
	outranks := r.Ready && masterPriority < m.priority(r)
	switch {
	case outranks && masterPriority < uint8(r.Proven):
		r.preemptAt = earliest(r.preemptAt, now.Add(r.skew()))
	case !outranks || !r.Preempt || m.handedOver:
		r.preemptAt = time.Time{}
	case r.preemptAt.IsZero():
		r.preemptAt = now.Add(max(r.PreemptDelay, r.downAt.Sub(now)))
	}
	r.downAt = earliest(r.masterEnds, r.preemptAt)
}

// contest is a master's reaction to another master.
func (m *machine) contest(now time.Time, r *instance, rival netip.Addr, a advert) {
	if a.priority != resignation && r.silence(now) > missedAdverts*r.sentInterval {
		m.standDown(now, r, fmt.Sprintf("%s took over while no adverts went out", rival))
		return
	}
	settling := leaseFor(r.Interval)
	fresh := r.contestSeen.IsZero() || now.Sub(r.contestSeen) > max(settling, leaseFor(a.interval))
	r.contestSeen, r.contender = now, rival
	if fresh {
		r.contestBegan = now
	}
	own := m.priority(r)
	if tie := a.priority == own; a.priority > own || tie && rival.Compare(r.Source) > 0 && now.Sub(r.contestBegan) >= r.tieDelay() {
		// Without this last advert the winner might never learn that neighbors
		// have our hardware address.
		m.advertise(now, r, own)
		m.standDown(now, r, fmt.Sprintf("%s outranks it", rival))
		return
	}
	if preempted := rival == r.displaced && now.Sub(r.since) < settling; fresh && !preempted {
		r.counters.SplitBrains++
	}
	if fresh || now.Sub(r.reannouncedAt) > settling {
		r.announcements++
		r.reannouncedAt = now
		m.pending.claimsChanged = true
	}
	// The pause keeps two routers that both think they win from flooding the link.
	r.advertAt = earliest(r.advertAt, r.triedAt.Add(r.Interval/10))
}

// tieDelay is how long a router lets a lost tie stand. Addresses can break the
// ties of a sync group in opposite ways, and both hosts would then stand down,
// so the group's first router decides unless it hears nothing.
func (r *instance) tieDelay() time.Duration {
	const ranks = 4
	return time.Duration(min(slices.Index(r.group, r), ranks)) * 2 * r.Interval
}
