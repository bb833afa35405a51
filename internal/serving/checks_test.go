package serving_test

import (
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/fleettest"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/serving"
)

const checked = `services: web: check: type: "tcp"`

func expectInitial(t *testing.T, watches []health.Watch, want ...health.State) {
	t.Helper()
	var got []health.State
	for _, watch := range watches {
		got = append(got, watch.Initial)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the backends start as %v, want %v", got, want)
	}
}

func statuses(watches []health.Watch, states ...health.State) serving.Statuses {
	all := serving.Statuses{}
	for i, state := range states {
		all[watches[i].Key()] = health.Status{State: state}
	}
	return all
}

func TestAtTheStartTheKernelOutranksWhatWasSaved(t *testing.T) {
	plan := fleettest.Plan(t, "any", web, checked)
	_, watches := serving.NewChecks(plan, serving.History{})
	expectInitial(t, watches, health.Unknown, health.Unknown)
	saved := statuses(watches, health.Up, health.Down)

	_, watches = serving.NewChecks(plan, serving.History{Statuses: saved})
	expectInitial(t, watches, health.Unknown, health.Unknown)

	current := plan.Table()
	current[0].Destinations = nil
	_, watches = serving.NewChecks(plan, serving.History{Statuses: saved, Current: current})
	expectInitial(t, watches, health.Up, health.Down)

	current = plan.Table()
	current[0].Destinations[0].Weight = 0
	_, watches = serving.NewChecks(plan, serving.History{Statuses: saved, Current: current})
	expectInitial(t, watches, health.Unknown, health.Up)

	t.Log("but one destination cannot speak for each of several backends")
	merged := fleettest.Plan(t, "any", web, checked, `routes: tier2: {method: "dr", via: "10.9.0.9"}`)
	_, watches = serving.NewChecks(merged, serving.History{Statuses: saved, Current: merged.Table()})
	expectInitial(t, watches, health.Up, health.Down)
}

func TestHealthFollowsABackendAcrossCommits(t *testing.T) {
	unchecked, _ := serving.NewChecks(fleettest.Plan(t, "any", web), serving.History{})
	first, watches := serving.NewChecks(fleettest.Plan(t, "any", web, checked), serving.History{Checks: unchecked})
	expectInitial(t, watches, health.Up, health.Up)

	edited := fleettest.Plan(t, "any", web, checked, `services: web: {check: rise: 5, backends: c: address: "10.0.0.3"}`)
	_, watches = serving.NewChecks(edited, serving.History{Checks: first, Statuses: statuses(watches, health.Down, health.Up)})
	expectInitial(t, watches, health.Down, health.Up, health.Unknown)
}

func TestAnOverdueAnswerCountsAsDown(t *testing.T) {
	plan, start := fleettest.Plan(t, "any", web, checked), time.Unix(1e9, 0)
	checks, watches := serving.NewChecks(plan, serving.History{})
	known := serving.Statuses{watches[0].Key(): {Since: start}, watches[1].Key(): {State: health.Up, Answered: true}}
	for passed, want := range map[time.Duration]health.State{time.Second: health.Unknown, time.Minute: health.Down} {
		now := start.Add(passed)
		if got := checks.StateOf(&plan.Services[0].Backends[0], known, now); got != want || checks.AllAnswered(known, now) != (want == health.Down) {
			t.Errorf("after %s: %s, want %s", passed, got, want)
		}
	}
}
