package vrrp

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

func TestPreemptDelayWaitsForALiveMasterAndNotForADeadOne(t *testing.T) {
	w := newWorld(t, 0)
	low := w.add(specOf(2, 1, "192.0.2.100"))
	w.run(time.Second)
	patient := specOf(1, 1, "192.0.2.100").ranked(150).with(func(s *spec) { s.PreemptDelay = 30 * time.Second })
	high := w.add(patient)
	w.run(29 * time.Second)
	w.expectMaster(low)
	w.run(2 * time.Second)
	w.expectMaster(high)

	next := w.add(patient.with(func(s *spec) { s.Priority, s.Source = 200, ip("192.0.2.3") }))
	w.run(time.Second)
	high.frozen = true
	w.run(4 * beat)
	w.expectMaster(next)
}

func TestStartupDelayOutlastsAPortThatPassesNothing(t *testing.T) {
	w := newWorld(t, 0)
	settings := func(s *spec) { s.Preempt, s.StartupDelay = false, 10*time.Second }
	low := w.add(specOf(2, 1, "192.0.2.100").with(settings))
	w.run(11 * time.Second)
	high := w.add(specOf(1, 1, "192.0.2.100").ranked(150).with(settings))
	w.insistOn(low)
	for range 2 {
		high.side = 1
		// A tracker that is slow to pass does not shorten it.
		w.edit(high, func(s *spec) { s.Fault = "a tracker fails" })
		w.edit(high, func(s *spec) { s.Fault = "" })
		w.run(6 * time.Second)
		high.side = 0
		w.run(time.Minute)
		// It is the same when the link returns.
		w.edit(high, func(s *spec) { s.obstacle = "down" })
		w.edit(high, func(s *spec) { s.obstacle = "" })
	}
}

func TestAHandoverToAPeerThatCannotServeFails(t *testing.T) {
	w := newWorld(t, 0)
	fit := w.add(specOf(1, 1, "192.0.2.100").with(func(s *spec) { s.Admitted, s.Proven = model.Fit, model.Fit }))
	w.add(specOf(2, 1, "192.0.2.100").with(func(s *spec) { s.Admitted, s.Proven = model.FallbackOnly, model.FallbackOnly }))
	w.run(time.Second)
	w.insistOnHolder("192.0.2.100")
	w.do(fit, fit.machine.beginHandover)
	w.run(time.Second)
	w.expectMaster(fit)
	if len(fit.handovers) != 1 || !strings.Contains(fmt.Sprint(fit.handovers[0]), "192.0.2.2 cannot serve") || fit.machine.handedOver {
		t.Errorf("the handover ended with %v", fit.handovers)
	}
}

func TestUnlistedVIPsAreHeldAndNotAdvertised(t *testing.T) {
	w := newWorld(t, 0)
	n := w.add(specOf(1, 1, "192.0.2.100", "192.0.2.101").with(func(s *spec) { s.Unlisted = []netip.Addr{ip("192.0.2.100")} }))
	w.run(time.Second)
	if listed := n.sent[0].addresses; len(listed) != 1 || listed[0] != ip("192.0.2.101") || w.modeOn(n, "192.0.2.100") != lease {
		t.Errorf("it lists %v", listed)
	}
}

func TestAnnouncementsFollowTheirTiming(t *testing.T) {
	c := &claim{interval: beat, garp: topology.GARP{Delay: topology.Duration(12 * time.Second), Refresh: topology.Duration(20 * time.Second)}}
	var h holding
	var late []int
	for second := range 60 {
		if h.announcementDue(time.Unix(int64(1e9+second), 0), c, 0) && second > 10 {
			late = append(late, second)
		}
	}
	if !slices.Equal(late, []int{12, 32, 52}) {
		t.Errorf("it announced after %v seconds", late)
	}
}

func TestTheLastResortKeepsItsVIPThroughARestart(t *testing.T) {
	w := newWorld(t, 0)
	n := w.add()
	n.machine.handedOver = true
	w.configure(n, specOf(1, 1, "192.0.2.100").with(func(s *spec) { s.Restarted, s.StartupDelay = true, time.Minute }))
	expect(t, "the mode", w.modeOn(n, "192.0.2.100"), runOut)
	w.run(4 * beat)
	w.expectMaster(n)
}

func TestAStopThatNoPeerAnswersIsStillAStop(t *testing.T) {
	w := newWorld(t, 0)
	n := w.add(specOf(1, 1, "192.0.2.100"))
	w.run(time.Second)
	w.do(n, func(now time.Time) { n.machine.beginLeaving(now) })
	w.do(n, n.machine.stop)
	expect(t, "the role", n.machine.holdings()[0].Role, model.Stopped)
}
