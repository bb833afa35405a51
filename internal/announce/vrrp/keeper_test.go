package vrrp

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// desk is a keeper with one interface that lives in memory.
type desk struct {
	keeper
	clock     time.Time
	addresses []linkAddress
	refusal   error
	announced []time.Duration
}

var (
	deskEpoch = time.Unix(1e9, 0)
	deskVIP   = render.Address{IP: ip(vip4), Interface: "eth0"}
)

func newDesk(addresses ...linkAddress) *desk {
	d := &desk{clock: deskEpoch, addresses: addresses}
	d.keeper = keeper{leaser: d, now: func() time.Time { return d.clock }, holdings: map[render.Address]*holding{}}
	d.announce = func(*link, netip.Addr) error {
		d.announced = append(d.announced, d.clock.Sub(deskEpoch))
		return nil
	}
	return d
}

func leased(lifetime time.Duration) linkAddress {
	return linkAddress{prefix: netip.PrefixFrom(deskVIP.IP, 32), remaining: lifetime}
}

func permanent(prefix string) linkAddress {
	return linkAddress{prefix: netip.MustParsePrefix(prefix), permanent: true}
}

func (d *desk) Lease(ctx context.Context, vip render.Address, lifetime time.Duration) error {
	if err := d.Release(ctx, vip); err != nil {
		return err
	}
	d.addresses = append(d.addresses, leased(lifetime))
	return nil
}

func (d *desk) Release(context.Context, render.Address) error {
	if d.refusal == nil {
		d.addresses = slices.DeleteFunc(d.addresses, func(a linkAddress) bool { return a.prefix.IsSingleIP() })
	}
	return d.refusal
}

func (d *desk) claim(s mode) claim {
	c := claim{vips: []render.Address{deskVIP}, interval: time.Second, garp: topology.DefaultGARP}.leasedFrom(d.clock)
	c.mode = s
	return c
}

func (d *desk) round(claims ...claim) (outcome, error) {
	outcomes, err := d.reconcile(claims, host{"eth0": {addresses: slices.Clone(d.addresses)}}, func() bool { return false })
	return outcomes[routerID{}], err
}

func (d *desk) mustRound(t *testing.T, claims ...claim) outcome {
	t.Helper()
	o, err := d.round(claims...)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestWhatEachModeDoesToWhatItFinds(t *testing.T) {
	var absent linkAddress
	short, full, long := leased(time.Second), leased(6*time.Second), leased(endless)
	single, subnet := permanent(vip4+"/32"), permanent(vip4+"/24")
	found := []linkAddress{absent, short, long, single, subnet}
	for s, wants := range map[mode][]linkAddress{
		release: {absent, absent, absent, single, subnet},
		runOut:  {absent, short, full, single, subnet},
		spare:   {absent, short, long, single, subnet},
		lease:   {full, full, full, single, subnet},
		keep:    {long, long, long, long, subnet},
	} {
		for i, want := range wants {
			d := newDesk(slices.DeleteFunc([]linkAddress{found[i]}, func(a linkAddress) bool { return a == absent })...)
			o := d.mustRound(t, d.claim(s))
			if got := append(d.addresses, absent)[0]; got != want || len(d.addresses) > 1 {
				t.Errorf("mode %d made %+v of %+v, want %+v", s, d.addresses, found[i], want)
			}
			expect(t, "a problem", o.problem != "", s >= lease && want.permanent)

			d.mustRound(t)
			expect(t, "an address after the router's removal", len(d.addresses) > 0, want.permanent)
		}
	}
}

func TestAStaleClaimAddsNothing(t *testing.T) {
	d := newDesk()
	stale := d.claim(lease)
	d.clock = d.clock.Add(3 * time.Second)
	d.mustRound(t, stale)
	expect(t, "the count of addresses and announcements", len(d.addresses)+len(d.announced), 0)
}

func TestAnnouncementsOutlastADeadMastersLease(t *testing.T) {
	d := newDesk()
	for range 150 {
		d.mustRound(t, d.claim(lease))
		d.clock = d.clock.Add(renewalPeriod)
	}
	want := []time.Duration{0, time.Second / 2, time.Second, 2 * time.Second, 7 * time.Second, 12 * time.Second, 72 * time.Second}
	if !slices.Equal(d.announced, want) {
		t.Errorf("announced at %v, want %v", d.announced, want)
	}
}

func TestRefusalsAreReportedAndTriedAgain(t *testing.T) {
	d := newDesk()
	d.refusal = errors.New("no room")
	expect(t, "the outcome", d.mustRound(t, d.claim(lease)), outcome{problem: "no room", refused: 1})
	d.refusal = nil
	expect(t, "the outcome", d.mustRound(t, d.claim(lease)), outcome{})

	d.refusal = errors.New("busy")
	if _, err := d.round(); !errors.Is(err, d.refusal) {
		t.Errorf("a failed release gave %v", err)
	}
	d.refusal = nil
	d.mustRound(t)
	expect(t, "the count of addresses", len(d.addresses), 0)
}

func TestWithoutASnapshotOnlyLeasesAreRenewed(t *testing.T) {
	for _, before := range []mode{release, lease} {
		d := newDesk()
		d.mustRound(t, d.claim(before))
		d.addresses, d.clock = nil, d.clock.Add(time.Second)
		claims, presumed := d.withoutSnapshot([]claim{d.claim(lease)})
		if _, err := d.reconcile(claims, presumed, func() bool { return false }); err != nil {
			t.Fatal(err)
		}
		expect(t, "a renewal", len(d.addresses) == 1, before == lease)
	}
}

func TestManyVIPsGetLongerLeasesAndFewerRenewals(t *testing.T) {
	d := newDesk()
	var many []render.Address
	for address := ip("2001:db8::1"); len(many) < 1000; address = address.Next() {
		many = append(many, render.Address{IP: address, Interface: "eth0"})
	}
	present := host{"eth0": {}}
	for _, vip := range many {
		present["eth0"].addresses = append(present["eth0"].addresses, linkAddress{prefix: netip.PrefixFrom(vip.IP, 128)})
	}
	var renewals []time.Duration
	for range 12 {
		c := d.claim(lease)
		c.vips, d.addresses = many, nil
		if _, err := d.reconcile([]claim{c}, present, func() bool { return false }); err != nil {
			t.Fatal(err)
		}
		if d.addresses != nil {
			expect(t, "the lifetime", d.addresses[0].remaining, 14*time.Second)
			renewals = append(renewals, d.clock.Sub(deskEpoch))
		}
		d.clock = d.clock.Add(time.Second)
	}
	if want := []time.Duration{0, 5 * time.Second, 10 * time.Second}; !slices.Equal(renewals, want) {
		t.Errorf("renewed at %v, want %v", renewals, want)
	}
}

func (*desk) SetUp(context.Context, string, bool) error { return errors.ErrUnsupported }
