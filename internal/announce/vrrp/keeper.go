package vrrp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/render"
)

const (
	// renewalPeriod is the longest pause between two rounds of the keeper.
	renewalPeriod = leaseMargin / 4
	// endless is the longest lease, 136 years. Unlike a permanent address, it
	// tells a later process that the VIP is a speaker's and not an operator's.
	endless = (math.MaxUint32 - 1) * time.Second
)

// leaser changes addresses. Its calls can be repeated.
type leaser interface {
	Lease(ctx context.Context, address render.Address, lifetime time.Duration) error
	Release(ctx context.Context, address render.Address) error
	SetUp(ctx context.Context, name string, up bool) error
}

// keeper makes the host's addresses follow the claims.
type keeper struct {
	leaser   leaser
	announce func(*link, netip.Addr) error
	now      func() time.Time
	holdings map[render.Address]*holding
	// took is how long the last round did.
	took time.Duration
}

// holding is a VIP that the keeper answers for.
type holding struct {
	// leased is true while the address should be there, until ends or endlessly.
	leased, endless bool
	ends            time.Time

	// The announcements for this router and number began at firstAnnounced.
	router                        routerID
	announcements                 uint64
	firstAnnounced, lastAnnounced time.Time
}

// round is one comparison of the claims with the host.
type round struct {
	*keeper
	host     host
	present  map[render.Address]linkAddress
	outcomes map[routerID]outcome
	// slack is added to every lease.
	slack time.Duration
}

// reconcile does one round. It stops adding and renewing once interrupted says
// that there are newer claims. The error is about VIPs that were not released.
func (k *keeper) reconcile(claims []claim, h host, interrupted func() bool) (map[routerID]outcome, error) {
	r := round{keeper: k, host: h, present: presentOn(h), outcomes: map[routerID]outcome{}}
	wanted := strongest(claims)
	for vip := range k.holdings {
		if wanted[vip] == nil {
			wanted[vip] = &claim{mode: release}
		}
	}
	var failures []error
	var toHold []render.Address
	for vip, c := range wanted {
		switch c.mode {
		case release:
			failures = append(failures, r.release(vip))
		case runOut, spare:
			r.inherit(vip, c)
		case lease, keep:
			toHold = append(toHold, vip)
			k.answerFor(vip)
		}
	}
	// A starved host gets longer leases, so that they outlast its rounds.
	began := k.now()
	r.slack = max(slackFor(toHold), min(2*k.took, time.Minute).Truncate(time.Second))
	r.switchInterfaces(claims, wanted)
	// The nearest to expiry go first, so that interrupted rounds starve none.
	slices.SortFunc(toHold, func(a, b render.Address) int { return k.holdings[a].ends.Compare(k.holdings[b].ends) })
	for _, vip := range toHold {
		if interrupted() {
			break
		}
		r.hold(vip, wanted[vip])
	}
	k.took = max(k.now().Sub(began), k.took*9/10)
	return r.outcomes, errors.Join(failures...)
}

// switchInterfaces keeps a virtual MAC address off the link unless the host has one of its VIPs.
func (r round) switchInterfaces(claims []claim, wanted map[render.Address]*claim) {
	needed := map[string]bool{}
	for vip, c := range wanted {
		needed[vip.Interface] = needed[vip.Interface] || c.mode >= lease || (c.mode != release && r.present[vip].isLease())
	}
	for i := range claims {
		name := claims[i].virtual
		if l := r.host[name]; l != nil && l.up != needed[name] {
			r.note(&claims[i], r.leaser.SetUp(context.Background(), name, needed[name]))
		}
	}
}

// slackFor lengthens the leases of a host with very many VIPs. The kernel walks
// all addresses for each renewal, so short leases would expire before their turn.
func slackFor(vips []render.Address) time.Duration {
	const workPerSecond, ipv6Work = 500, 4
	work := 0
	for _, vip := range vips {
		if vip.IP.Is6() {
			work += ipv6Work
		} else {
			work++
		}
	}
	return time.Duration(work/workPerSecond) * time.Second
}

// withoutSnapshot serves a round for which the host could not be read: the VIPs
// that are leased go on being renewed or released, and no other is touched.
func (k *keeper) withoutSnapshot(claims []claim) ([]claim, host) {
	presumed := host{}
	for vip, held := range k.holdings {
		if !held.leased {
			continue
		}
		if presumed[vip.Interface] == nil {
			presumed[vip.Interface] = &link{}
		}
		l := presumed[vip.Interface]
		l.addresses = append(l.addresses, linkAddress{prefix: netip.PrefixFrom(vip.IP, vip.IP.BitLen())})
	}
	for i, c := range claims {
		claims[i].vips = slices.DeleteFunc(slices.Clone(c.vips), func(vip render.Address) bool { return k.holdings[vip] == nil || !k.holdings[vip].leased })
	}
	return claims, presumed
}

func (k *keeper) answerFor(vip render.Address) *holding {
	if k.holdings[vip] == nil {
		k.holdings[vip] = &holding{}
	}
	return k.holdings[vip]
}

func presentOn(h host) map[render.Address]linkAddress {
	present := map[render.Address]linkAddress{}
	for name, l := range h {
		for _, address := range l.addresses {
			// IPv4 allows one address with two prefix lengths. Ours must stay in sight.
			if vip := (render.Address{IP: address.prefix.Addr(), Interface: name}); !present[vip].isLease() {
				present[vip] = address
			}
		}
	}
	return present
}

func strongest(claims []claim) map[render.Address]*claim {
	wanted := map[render.Address]*claim{}
	for i := range claims {
		for _, vip := range claims[i].vips {
			if other := wanted[vip]; other == nil || claims[i].mode > other.mode {
				wanted[vip] = &claims[i]
			}
		}
	}
	return wanted
}

func (r round) release(vip render.Address) error {
	if r.present[vip].isLease() {
		if err := r.leaser.Release(context.Background(), vip); err != nil {
			return err
		}
	}
	delete(r.holdings, vip)
	return nil
}

func (r round) inherit(vip render.Address, c *claim) {
	found := r.present[vip]
	if !found.isLease() {
		delete(r.holdings, vip)
		return
	}
	*r.answerFor(vip) = holding{}
	if allowed := c.ends.Sub(r.now()); c.mode == runOut && found.remaining > allowed+time.Second {
		r.note(c, r.leaser.Lease(context.Background(), vip, max(allowed, time.Second)))
	}
}

func (r round) hold(vip render.Address, c *claim) {
	now := r.now()
	if now.After(c.staleAt) {
		return
	}
	held := r.holdings[vip]
	found, present := r.present[vip]
	if adoptable := c.mode == keep && found.prefix.IsSingleIP(); present && !found.isLease() && !adoptable {
		held.leased = false
		r.note(c, fmt.Errorf("something else put %s on %s, so it will not leave this host in a failover: delete it", found.prefix, vip.Interface))
	} else if !found.isLease() || held.needsRenewal(c, found, r.slack) {
		if !r.renew(now, vip, c, present) {
			return
		}
	}
	if l := r.host[vip.Interface]; l != nil && held.announcementDue(now, c, r.slack) {
		for range max(1, c.garp.Repeat) {
			r.note(c, r.announce(l, vip.IP))
		}
	}
}

func (h *holding) needsRenewal(c *claim, found linkAddress, slack time.Duration) bool {
	if !h.leased || h.endless != (c.mode == keep) {
		return true
	}
	if h.endless {
		// A 32-bit kernel cuts the longest lease down to weeks.
		return found.remaining < 7*24*time.Hour
	}
	return c.ends.Add(slack).Sub(h.ends).Abs() >= renewalPeriod*3/4+slack/2
}

// renew reports whether the VIP is there afterwards.
func (r round) renew(now time.Time, vip render.Address, c *claim, present bool) bool {
	ends := c.ends.Add(r.slack)
	lifetime := max(time.Second, ends.Sub(now).Round(time.Second))
	if c.mode == keep {
		lifetime = endless
	}
	held := r.holdings[vip]
	err := r.leaser.Lease(context.Background(), vip, lifetime)
	r.note(c, err)
	if !present {
		o := r.outcomes[c.router]
		if err != nil {
			o.refused++
		} else if held.leased {
			o.repairs++
		}
		if o != (outcome{}) {
			r.outcomes[c.router] = o
		}
		held.firstAnnounced = time.Time{}
	}
	if err == nil {
		held.leased, held.endless, held.ends = true, c.mode == keep, ends
	}
	return present || err == nil
}

// announcementDue reports whether to announce the VIP now, and counts on that.
func (h *holding) announcementDue(now time.Time, c *claim, slack time.Duration) bool {
	if h.firstAnnounced.IsZero() || h.router != c.router || h.announcements != c.announcements {
		h.router, h.announcements, h.firstAnnounced, h.lastAnnounced = c.router, c.announcements, now, now
		return true
	}
	// A dead master's kernel answers for the VIP until its lease ends, so the
	// last two come after that.
	outlasted := leaseFor(c.interval) + slack + time.Second
	due := c.garp.Refresh > 0 && now.Sub(h.lastAnnounced) >= time.Duration(c.garp.Refresh)
	for _, delay := range [...]time.Duration{renewalPeriod / 2, time.Second, 2 * time.Second, outlasted, outlasted + 5*time.Second, time.Duration(c.garp.Delay)} {
		at := h.firstAnnounced.Add(delay)
		due = due || at.After(h.lastAnnounced) && !at.After(now)
	}
	if due {
		h.lastAnnounced = now
	}
	return due
}

// note keeps the same one of a router's problems from round to round.
func (r round) note(c *claim, err error) {
	if o := r.outcomes[c.router]; err != nil && (o.problem == "" || err.Error() < o.problem) {
		o.problem = err.Error()
		r.outcomes[c.router] = o
	}
}
