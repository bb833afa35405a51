package trial

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// A trackerTest probes a new tracker that could take some VIPs away.
type trackerTest struct {
	*groupChange
	tracker *topology.Tracker
	probe   *probe
	suspicion
}

func (t *trackerTest) judge(now time.Time, faults map[netip.Addr]string, ps *probes) (Result, Finding) {
	vip, works := firstWorking(t.vips, faults)
	switch state := t.probe.state(); {
	case !works && !t.isConfirmed:
		return Passed, Finding{}
	case state == model.Unknown:
		return Undecided, Finding{}
	case (state == model.Up) != t.tracker.Invert:
		return Passed, Finding{}
	}
	finding := nameOf(t.services, vip).saying("would go: tracker %s (%s) fails", t.tracker.Name, t.tracker.Describe())
	if t.probe.LastError != "" {
		finding.Evidence += ": " + t.probe.LastError
	}
	return t.suspicion.judge(now, true, t.probe.timeout+2*ps.interval), finding
}

func firstWorking(vips []netip.Addr, faults map[netip.Addr]string) (netip.Addr, bool) {
	at := slices.IndexFunc(vips, func(vip netip.Addr) bool { return faults[vip] == "" })
	return vips[max(at, 0)], at >= 0
}

// surveyPause is the time between looks for what the host lacked.
const surveyPause = 2 * time.Second

// survey follows the needs that the host has not been seen to meet.
type survey struct {
	pending []*needChange
	// id is zero unless an answer is outstanding.
	id      uint64
	dueAt   time.Time
	finding Finding
}

func (s *survey) ask(now time.Time, lab *Lab, inForce *render.HostPlan, plan *model.Plan) {
	if len(s.pending) == 0 || s.id != 0 || now.Before(s.dueAt) {
		return
	}
	needs := map[model.Need]bool{}
	for _, change := range s.pending {
		needs[change.now] = true
		maps.Copy(needs, model.SetOf(change.was))
	}
	s.id = lab.nextID()
	lab.Out.Emit(model.Survey{ID: s.id, Needs: slices.Collect(maps.Keys(needs)), Plan: plan, InForce: inForce})
}

func (s *survey) take(now time.Time, answer model.Surveyed, faults map[netip.Addr]string) {
	s.id, s.dueAt, s.finding = 0, now.Add(surveyPause), Finding{}
	s.pending = slices.DeleteFunc(s.pending, func(change *needChange) bool {
		lack := answer.Lacks[change.now]
		if lack == "" || slices.ContainsFunc(change.was, func(need model.Need) bool { return answer.Lacks[need] != "" }) {
			return true
		}
		if change.now.Kind == model.NeedRoom {
			s.finding = cmp.Or(s.finding, Finding{change.services[0], fmt.Sprintf("service %q would refuse new clients: %s", change.services[0], lack)})
			return false
		}
		vip, works := firstWorking(change.vips, faults)
		if change.now.Kind == model.NeedVacancy {
			s.finding = cmp.Or(s.finding, nameOf(change.services, vip).saying("is in use: %s", lack))
		} else if works {
			s.finding = cmp.Or(s.finding, nameOf(change.services, vip).saying("would go: %s", lack))
		}
		return !works
	})
}
