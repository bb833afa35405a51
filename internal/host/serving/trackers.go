package serving

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// A tracker shares its check with all else that is probed alike. That is nil in a dry run.
type tracker struct {
	*topology.Tracker
	check *check
}

// state is Up while the tracker passes.
func (t *tracker) state() model.Health {
	if t.check == nil {
		return model.Up
	}
	return t.seen(t.check.state)
}

// seen turns a check's state into the tracker's, and back.
func (t *tracker) seen(state model.Health) model.Health {
	if t.Invert {
		return [...]model.Health{model.Up: model.Down, model.Down: model.Up}[state]
	}
	return state
}

func (t *tracker) part() int {
	if (t.Weight > 0 && t.state() == model.Up) || (t.Weight < 0 && t.state() == model.Down) {
		return t.Weight
	}
	return 0
}

func (t *tracker) status() model.TrackerStatus {
	return model.TrackerStatus{Name: t.Name, Target: t.Describe(), Weight: t.Weight, State: t.state(), Part: t.part(), Key: cmp.Or(t.check, &check{}).key}
}

func (v *election) hasAnswers() bool {
	return !slices.ContainsFunc(v.trackers, func(t *tracker) bool { return t.state() == model.Unknown })
}

func (v *election) fault() string {
	for _, t := range v.trackers {
		if t.Weight == 0 && t.state() == model.Down {
			return fmt.Sprintf("tracker %s (%s) fails", t.Name, t.Describe())
		}
	}
	return ""
}

// track adds trackers to an election. One that several of its services have counts once.
func (m *Machine) track(v *election, trackers []topology.Tracker, former *election, watch *model.WatchChecks) {
	for i := range trackers {
		t := &tracker{Tracker: &trackers[i]}
		if slices.ContainsFunc(v.trackers, func(other *tracker) bool { return other.Name == t.Name && reflect.DeepEqual(other.Tracker, t.Tracker) }) {
			continue
		}
		v.trackers = append(v.trackers, t)
		if m.options.DryRun {
			continue
		}
		target := model.TargetOf(t.Tracker)
		key := target.Key()
		if m.checks.byKey[key] == nil {
			m.checks.byKey[key] = &check{key: key}
			m.setHealth(m.checks.byKey[key], m.firstState(v, t, key, former))
			watch.Add = append(watch.Add, model.Watch{Target: target, Initial: m.checks.byKey[key].state, Service: "tracker " + t.Name})
		}
		t.check = m.checks.byKey[key]
		t.check.trackers++
		delete(m.checks.saved, key)
	}
}

// firstState spares a VIP the verdict of one probe, where a restart or a commit has only renewed the tracker.
func (m *Machine) firstState(v *election, t *tracker, key model.CheckKey, former *election) model.Health {
	switch {
	case former != nil:
		if i := slices.IndexFunc(former.trackers, func(other *tracker) bool { return other.Name == t.Name }); i >= 0 {
			return t.seen(former.trackers[i].state())
		}
	case v.isRestarted && t.Weight == 0:
		return t.seen(model.Up)
	case v.isRestarted:
		return cmp.Or(m.checks.saved[key], model.Up)
	}
	return model.Unknown
}

func (m *Machine) untrack(v *election, watch *model.WatchChecks) {
	for _, t := range v.trackers {
		if t.check != nil {
			t.check.trackers--
			m.dropIfUnused(t.check, watch)
		}
	}
}
