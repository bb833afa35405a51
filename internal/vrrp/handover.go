package vrrp

import (
	"errors"
	"fmt"
	"slices"
	"time"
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
	}
	m.handedOver = true
	for _, r := range m.routers {
		held, wasMaster := r.held(), r.role == Master
		m.resign(now, r, "it is handed over")
		m.letGo(r)
		r.carried, r.resigned = held, wasMaster
		// Long enough even if the resignation is lost.
		if ends := now.Add(electionFor(r.Interval)); held != nil && ends.After(m.handoverEnds) {
			m.handoverEnds = ends
		}
	}
	for _, r := range m.routers {
		r.carryEnds = m.handoverEnds.Add(skewGrace)
	}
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
	m.handedOver = false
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
