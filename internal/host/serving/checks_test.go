package serving_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
)

const checked = `services: web: check: type: "tcp"`

func (h *host) expectInitial(want ...model.Health) {
	h.t.Helper()
	h.follow()
	var got []model.Health
	for _, watch := range slices.SortedFunc(maps.Values(h.watches), func(a, b model.Watch) int { return a.Address.Compare(b.Address) }) {
		got = append(got, watch.Initial)
	}
	if !slices.Equal(got, want) {
		h.t.Errorf("the backends start as %v, want %v", got, want)
	}
}

func TestAtTheStartTheKernelOutranksWhatWasSaved(t *testing.T) {
	before := newHost(t, "")
	before.health["b"] = model.Down
	before.expect("1=10 2=0")
	restart := func(table render.Table, layers ...string) *host {
		h := bareHost(t, table, *before.machine.Runtime(), append(layers, web, checked)...)
		h.commit("")
		return h
	}
	restart(nil).expectInitial(model.Unknown, model.Unknown)
	restart(before.table).expectInitial(model.Up, model.Down)

	table := fleettest.Plan(t, "gw", web).Table()
	table[0].Destinations[0].Weight = 0
	restart(table).expectInitial(model.Unknown, model.Up)

	t.Log("but one destination cannot speak for each of several backends")
	const merged = `routes: tier2: {method: "dr", via: "10.9.0.9"}`
	restart(fleettest.Plan(t, "gw", web, merged).Table(), merged).expectInitial(model.Up, model.Down)
}

func TestHealthFollowsABackendAcrossCommits(t *testing.T) {
	h := bareHost(t, nil, model.Runtime{}, web)
	h.commit("")
	h.expectInitial()
	h.commit(`check: type: "tcp"`)
	h.expectInitial(model.Up, model.Up)
	h.health["a"] = model.Down
	h.answer()
	h.commit(`check: rise: 5, backends: c: address: "10.0.0.3"`)
	h.expectInitial(model.Down, model.Up, model.Unknown)
}
