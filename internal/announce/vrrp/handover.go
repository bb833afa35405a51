package vrrp

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

var (
	errClosed  = errors.New("the VRRP speaker is closed")
	errResumed = errors.New("the handover was called off by a resume")
)

// beginHandover resigns every router, but carries its VIPs until a peer's advert
// shows that they have a new holder. Asking therefore costs no traffic.
func (m *machine) beginHandover(now time.Time) {
	m.handoverEnds = now
	switch sole := m.matching(func(r *instance) bool { return r.Sole }); {
	case m.stopped:
		m.endHandover(errClosed)
		return
	case len(sole) > 0 && !m.handedOver:
		m.endHandover(fmt.Errorf("no other gateway can take %s: add one to the pool", summarize(sole)))
		return
	case len(m.leaderless()) > 0:
		m.endHandover(fmt.Errorf("no peer is the master of %s: check that another gateway is running, ready and not handed over", summarize(m.leaderless())))
		return
	}
	m.wasHandedOver, m.handedOver = m.handedOver, true
	for _, r := range m.routers {
		held, wasMaster := r.held(), r.role == model.Master
		m.resign(now, r, "it is handed over")
		m.letGo(r)
		r.carried, r.resigned = held, wasMaster
		// Long enough even if the resignation is lost.
		if ends := now.Add(ElectionFor(r.Interval)); held != nil && ends.After(m.handoverEnds) {
			m.handoverEnds = ends
		}
	}
	for _, r := range m.routers {
		r.carryEnds = m.handoverEnds.Add(skewGrace)
	}
}

// leaderless lists the backups that hear no master. If they stayed out, nobody
// might take their VIPs.
func (m *machine) leaderless() []*instance {
	return m.matching(func(r *instance) bool { return r.role == model.Backup && !r.master.IsValid() })
}

// electionPending reports whether such a backup is about to hear one, or to become one.
func (m *machine) electionPending(now time.Time) bool {
	return slices.ContainsFunc(m.leaderless(), func(r *instance) bool { return now.Before(r.downAt) })
}

// beginLeaving resigns as a handover does, but for good. It returns how long the
// peers may take to answer.
func (m *machine) beginLeaving(now time.Time) (patience time.Duration) {
	m.abandonHandover(now, errClosed)
	m.leaving = true
	for _, r := range m.matching(func(r *instance) bool { return !r.Sole && r.role == model.Master }) {
		held := r.held()
		m.resign(now, r, "the speaker stops")
		r.carried, r.carryEnds = held, now.Add(skewGrace)
		patience = max(patience, r.maxSkew()+renewalPeriod)
	}
	return patience
}

// pause leaves without resigning, so that the VIPs stay here through a restart.
func (m *machine) pause(now time.Time) {
	m.abandonHandover(now, errClosed)
	m.leaving, m.pausing = true, true
	for _, r := range m.matching(func(r *instance) bool { return !r.Sole && r.role == model.Master }) {
		m.advertiseAs(now, r, m.priority(r), pauseFor(r.Interval))
		r.carried, r.carryEnds = r.held(), now.Add(skewGrace)
		r.awaitMaster(now)
		m.setRole(now, r, model.Backup, "the speaker restarts")
	}
}

func (m *machine) carriesAny() bool {
	return slices.ContainsFunc(m.routers, func(r *instance) bool { return r.carried != nil })
}

func (m *machine) checkHandover(now time.Time) {
	if m.handoverEnds.IsZero() {
		return
	}
	switch unanswered := m.matching(func(r *instance) bool { return r.carried != nil }); {
	case len(unanswered) == 0:
		m.endHandover(nil)
	case !now.Before(m.handoverEnds):
		m.abandonHandover(now, fmt.Errorf("no peer took over %s, so this host keeps serving: check that another gateway is running, ready and not handed over", summarize(unanswered)))
	}
}

// abandonHandover takes back the routers that no peer has taken.
func (m *machine) abandonHandover(now time.Time, cause error) {
	if m.handoverEnds.IsZero() {
		return
	}
	m.handedOver = m.wasHandedOver
	for _, r := range m.routers {
		if r.resigned && r.carried != nil {
			m.takeOver(now, r, "no peer took it over")
		}
	}
	m.endHandover(cause)
}

func (m *machine) endHandover(outcome error) {
	if !m.handoverEnds.IsZero() {
		m.handoverEnds = time.Time{}
		m.pending.handoverEnded, m.pending.handoverError = true, outcome
	}
}

func (m *machine) resume(now time.Time) {
	m.abandonHandover(now, errResumed)
	m.handedOver = false
}

func (m *machine) matching(match func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(m.routers), func(r *instance) bool { return !match(r) })
}
