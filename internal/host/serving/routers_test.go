package serving_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const pair = `clusters: c: {}, gateways: {gw: {cluster: "c", address: "192.0.2.201"}, peer: {cluster: "c", address: "192.0.2.202"}}
	pools: p: {cluster: "c", addresses: "192.0.2.1..192.0.2.9"}, services: web: pools: ["p"]`

func (h *host) expectGroup(ready, preempt bool) {
	h.t.Helper()
	if got := h.groups[len(h.groups)-1]; got.Ready != ready || got.Preempt != preempt {
		h.t.Fatalf("ready %t and preempt %t, want %t and %t", got.Ready, got.Preempt, ready, preempt)
	}
}

func TestARouterWaitsForFirstAnswersButNotAfterARestart(t *testing.T) {
	h := bareHost(t, nil, model.Runtime{}, pair, web, checked)
	h.health["b"] = model.Unknown
	h.commit("")
	h.expect("1=10 2=0")
	h.now = h.now.Add(time.Hour)
	h.expect("1=10 2=0")
	h.expectGroup(false, true)
	h.health["b"] = model.Down
	h.answer()
	h.expectGroup(true, true)

	t.Log("a new backend does not take that back")
	h.commit(`backends: c: address: "10.0.0.3"`)
	h.follow()
	h.expectGroup(true, true)

	next := bareHost(t, h.table, model.Runtime{}, h.layers...)
	next.step(model.Start{Held: h.groups[1].VIPs})
	next.commit("")
	next.follow()
	next.expectGroup(true, true)
}

func TestARouterWhosePodsWereNeverListedDoesNotPreempt(t *testing.T) {
	h := bareHost(t, nil, model.Runtime{}, pair, web)
	h.commit("kubernetes: endpoints: true")
	h.follow()
	h.expectGroup(false, false)
	h.step(model.PodsChanged{"default/web": nil})
	h.expectGroup(true, false)
	h.step(model.PodsChanged{"default/web": {{Address: netip.MustParseAddr("10.0.0.7"), Ports: []render.EndpointPort{{Protocol: topology.TCP, Port: 80}}}}})
	h.expectGroup(true, true)
	h.expect("1=10 2=10 7=10")
}

func TestOnDownCloseDeletesAFailedDestination(t *testing.T) {
	h := newHost(t, `onDown: "close"`)
	h.expect("1=10 2=10")
	h.health["b"] = model.Down
	h.expect("1=10")
	h.health["b"] = model.Up
	h.expect("1=10 2=10")
}

func TestAGatewayThatHasJustBegunToSyncDoesNotPreempt(t *testing.T) {
	h := bareHost(t, nil, model.Runtime{}, pair, web)
	h.startsSync = true
	h.commit("")
	h.follow()
	h.expectGroup(true, false)
	h.now = h.now.Add(model.SyncRefresh + time.Second)
	h.step(model.Tick{})
	h.expectGroup(true, true)
}

func TestASyncGroupSharesItsTrackersAndCountsEqualOnesOnce(t *testing.T) {
	h := bareHost(t, nil, model.Runtime{}, pair, `services: {
		[string]: {pools: ["p"], syncGroup: "all", track: up: {file: "up", weight: 20}}
		web: {priorities: gw: 200, track: off: {file: "off", invert: true, weight: -5}}
		other: {}
	}`)
	h.commit("")
	h.follow()
	h.expectGroup(false, false)
	h.answer()
	for _, group := range h.groups[1:] {
		if group.Priority != 215 || !group.Ready || len(h.groups) != 3 {
			t.Errorf("got %+v", group)
		}
	}
}
