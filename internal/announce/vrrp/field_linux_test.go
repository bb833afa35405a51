//go:build network

package vrrp

import (
	"fmt"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// These tests replay faults that other VRRP daemons have had in the field.

func TestRepeatedAppliesDisturbNothing(t *testing.T) {
	s := newSite(t)
	s.elect()
	liftA, liftB := s.a.forbidDeleting(vip4, vip6), s.b.forbidAdding(vip4, vip6)
	for i := range 20 {
		edit := func(r *Router) { r.Interval += time.Duration(i%3) * beat; r.Priority += uint8(i % 2) }
		s.a.apply(bothFamilies(150, edit)...)
		s.b.apply(bothFamilies(100, edit)...)
		time.Sleep(longEnough / 20)
	}
	liftA()
	liftB()
	s.a.expectTransitions(1)
	s.b.expectTransitions(0)
}

func TestMembersOnDifferentCommitsKeepOneMaster(t *testing.T) {
	s := newSite(t)
	one, two := []string{vip4}, []string{vip4, otherVIP4}
	priorities := map[*gateway]uint8{s.a: 150, s.b: 100}
	s.a.apply(routerOf(1, 150, one...))
	s.a.awaitRole(model.Master)
	s.b.apply(routerOf(1, 100, one...))
	liftA, liftB := s.a.forbidDeleting(vip4), s.b.forbidAdding(two...)
	for _, step := range []struct {
		first, second *gateway
		vips          []string
		detail        string
	}{{s.b, s.a, two, "lacks"}, {s.b, s.a, one, "also lists"}, {s.a, s.b, two, "also lists"}, {s.a, s.b, one, "lacks"}} {
		before := s.b.speaker.Status()[0].Counters.AddressMismatches
		step.first.apply(routerOf(1, priorities[step.first], step.vips...))
		// Five adverts take longer than an election.
		s.b.await("five mismatches", func(s model.RouterStatus) bool { return s.Counters.AddressMismatches >= before+5 })
		expect(t, "the detail", s.b.speaker.Status()[0].LastMismatch.Detail, "it "+step.detail+" "+otherVIP4)
		step.second.apply(routerOf(1, priorities[step.second], step.vips...))
		s.a.awaitHolding(len(step.vips) == 2, otherVIP4)
	}
	liftA()
	liftB()
	s.a.expectTransitions(1)
	s.b.expectTransitions(0)
}

func TestNeighborsLearnTheWinnerOfASplitBrain(t *testing.T) {
	s := newSite(t)
	s.elect()
	s.client.believe(s.a, vip4, vip6)
	s.Isolate(s.a.Host)
	s.b.awaitRole(model.Master)
	s.client.awaitBelief(s.b, vip4, vip6)
	// The announcements of the first takeover must be over, or they would hide the fault.
	time.Sleep(time.Until(s.a.speaker.Status()[0].Since.Add(leaseMargin + 8*time.Second)))
	s.Reconnect(s.a.Host)
	s.b.awaitRole(model.Backup)
	s.client.awaitBelief(s.a, vip4, vip6)
	s.a.await("one split brain", func(s model.RouterStatus) bool { return s.Counters.SplitBrains == 1 })
	s.a.expectTransitions(1)
}

func TestAForeignRouterOnOurVRIDIsReportedAndBlocksNothing(t *testing.T) {
	s := newSite(t)
	s.client.keepalived(routerOf(1, 0, otherVIP4), 200, "", otherVIP4)
	s.client.awaitHolding(true, otherVIP4)
	s.elect(func(r *Router) { r.Members = ips("192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2") })
	for _, g := range []*gateway{s.a, s.b} {
		g.await("a report for IPv4 alone", func(s model.RouterStatus) bool {
			if s.VIPs[0].IP.Is6() {
				return s.Counters.ForeignAdverts == 0
			}
			return s.LastForeign.Address == ip("192.0.2.9") && s.LastForeign.Priority == 200
		})
	}
}

func TestManyRoutersFailOverWithNoSpuriousElection(t *testing.T) {
	s := newSite(t)
	many := func(priority uint8) []Router {
		var routers []Router
		for vrid := uint8(1); vrid <= 250; vrid++ {
			r := routerOf(vrid, priority, fmt.Sprintf("198.51.100.%d", vrid))
			r.Preempt = false
			routers = append(routers, r)
		}
		return routers
	}
	s.a.apply(many(150)...)
	s.a.awaitRole(model.Master)
	s.b.apply(many(100)...)
	s.b.awaitRole(model.Backup)

	s.a.stop()
	s.a.apply(many(150)...)
	for began := time.Now(); time.Since(began) < longEnough; time.Sleep(beat) {
		s.b.apply(many(100)...)
	}
	s.b.awaitRole(model.Master)
	s.a.awaitRole(model.Backup)
	s.b.expectTransitions(1)
	s.a.expectTransitions(0)
}

func TestAdvertsGoOnWhileEverythingElseIsStuck(t *testing.T) {
	s := newSite(t)
	s.a.start(Options{})
	s.elect()
	for _, w := range []*worker{s.a.speaker.surveys, s.a.speaker.rounds} {
		w.running.Lock()
		defer w.running.Unlock()
	}
	must(t, s.a.speaker.Apply(bothFamilies(150)))
	time.Sleep(longEnough)
	s.a.expectTransitions(1)
	s.b.expectTransitions(0)
}
