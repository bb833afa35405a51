package trial

import (
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// probes are the targets that one trial watches.
type probes struct {
	interval time.Duration
	byKey    map[model.CheckKey]*probe
	// news is what the monitor has yet to hear.
	news model.WatchChecks
}

// A probe's state is that of its last attempt. A nil one has nothing to ask, and passes.
type probe struct {
	key model.CheckKey
	model.CheckStatus
	timeout time.Duration
	users   int
}

func newProbes(backends int) *probes {
	const minInterval, timePerBackend = time.Second, time.Millisecond
	return &probes{interval: max(minInterval, time.Duration(backends)*timePerBackend), byKey: map[model.CheckKey]*probe{}}
}

func (p *probe) state() model.Health {
	if p == nil {
		return model.Up
	}
	return p.State
}

func (ps *probes) watch(target model.Target, service string) *probe {
	target.IsTrial, target.Check = true, paced(target.Check, ps.interval)
	key := target.Key()
	if ps.byKey[key] == nil {
		ps.byKey[key] = &probe{key: key, timeout: time.Duration(target.Check.Timeout)}
		ps.news.Add = append(ps.news.Add, model.Watch{Target: target, Service: "trial of " + service})
	}
	ps.byKey[key].users++
	return ps.byKey[key]
}

// release keeps what the probes last said.
func (ps *probes) release(all ...*probe) {
	for _, p := range all {
		if p == nil {
			continue
		}
		if p.users--; p.users == 0 {
			delete(ps.byKey, p.key)
			ps.news.Drop = append(ps.news.Drop, p.key)
		}
	}
}

func (ps *probes) flush(out *model.Effects) {
	ps.news.Add = slices.DeleteFunc(ps.news.Add, func(w model.Watch) bool { return len(ps.news.Drop) > 0 && ps.byKey[w.Key()] == nil })
	if len(ps.news.Add)+len(ps.news.Drop) > 0 {
		out.Emit(ps.news)
	}
	ps.news = model.WatchChecks{}
}

// suspicion tells a mistake from an outage that has just begun, which the old probes would show within a round.
type suspicion struct {
	// since is when the doubt began, and alone since when only the commit can explain it.
	since, alone time.Time
	isConfirmed  bool
}

// maxDoubt ends the wait for old probes that never agree. It confirms nothing.
const maxDoubt = 15 * time.Second

func (s *suspicion) judge(now time.Time, isAlone bool, round time.Duration) Result {
	if s.since.IsZero() {
		s.since = now
	}
	if !isAlone {
		s.alone = time.Time{}
	} else if s.alone.IsZero() {
		s.alone = now
	}
	s.isConfirmed = s.isConfirmed || (isAlone && now.Sub(s.alone) >= round)
	if s.isConfirmed || now.Sub(s.since) >= round+maxDoubt {
		return Failed
	}
	return Undecided
}
