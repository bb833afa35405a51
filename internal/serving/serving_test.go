package serving_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/fleettest"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/render"
)

const web = `services: web: {vip: "192.0.2.1", ports: main: port: 80, backends: {a: address: "10.0.0.1", b: address: "10.0.0.2"}}`

// host applies each table at once.
type host struct {
	t      *testing.T
	layers []string
	input  serving.Input
	memory serving.Memory
	health map[string]health.State
}

func newHost(t *testing.T, fields string) *host {
	h := &host{t: t, layers: []string{web}, health: map[string]health.State{}}
	h.input = serving.Input{Now: time.Unix(1e9, 0), Health: func(b *render.Backend) health.State {
		if state, set := h.health[b.Name]; set {
			return state
		}
		return health.Up
	}}
	h.commit(fields)
	return h
}

func (h *host) commit(fields string) {
	h.layers = append(h.layers, "services: web: {"+fields+"}")
	h.input.Plan = fleettest.Plan(h.t, "any", h.layers...)
}

// expect gives the table as "1=10 2=0": each destination's last byte and weight.
func (h *host) expect(want string) {
	h.t.Helper()
	h.input.Current = h.memory.Table(h.input)
	var words []string
	for _, service := range h.input.Current {
		words = append(words, service.FlagNames()...)
		for _, d := range service.Destinations {
			words = append(words, fmt.Sprintf("%d=%d", d.Address.Addr().As4()[3], d.Weight))
		}
	}
	if got := cmp.Or(strings.Join(words, " "), "nothing"); got != want {
		h.t.Fatalf("the table is %q, want %q", got, want)
	}
}

// after lets time pass, and then reads this traffic on every destination.
func (h *host) after(passed time.Duration, load kernel.Load, packets uint64) {
	h.input.Now = h.input.Now.Add(passed)
	stats := kernel.ServiceStats{Frontend: h.input.Current[0].Frontend}
	for _, d := range h.input.Current[0].Destinations {
		stats.Destinations = append(stats.Destinations, kernel.DestinationStats{Address: d.Address, Load: load, Counters: kernel.Counters{PacketsIn: packets}})
	}
	h.memory.Observe(h.input.Now, []kernel.ServiceStats{stats})
}

const removeA = "backends: a: remove: true"

func TestAMergedDestinationWeighsItsHealthyUndrainedBackends(t *testing.T) {
	h := newHost(t, `backends: c: {address: "10.0.0.3", weight: 1}`)
	h.layers = append(h.layers, `routes: tier2: {method: "dr", via: "10.9.0.9"}`)
	h.commit("")
	h.expect("9=21")
	h.health["a"] = health.Down
	h.expect("9=11")
	h.input.Drains = []serving.Drain{{Service: "web", Backend: "c"}, {Service: "other", Backend: "b"}}
	h.expect("9=10")
	h.input.Drains = []serving.Drain{{Address: netip.MustParseAddr("10.9.0.9")}}
	h.expect("9=0")
}

func TestARemovedDestinationStaysWhileItHasConnections(t *testing.T) {
	for name, story := range map[string]func(h *host){
		"until they end": func(h *host) {
			h.after(time.Minute, kernel.Load{Active: 1}, 0)
			h.expect("1=0 2=10")
			h.after(0, kernel.Load{Persistent: 3}, 0)
		},
		"while a half-closed one carries data": func(h *host) {
			for packets := range uint64(5) {
				h.after(10*time.Second, kernel.Load{Inactive: 1}, packets)
				h.expect("1=0 2=10")
			}
			h.after(3*time.Second, kernel.Load{Inactive: 1}, 4)
		},
		"until the deadline, even with no reading": func(h *host) {
			h.input.Now = h.input.Now.Add(5*time.Minute - 1)
			h.expect("1=0 2=10")
			h.input.Now = h.input.Now.Add(1)
		},
		"until a commit shortens the drain": func(h *host) {
			h.after(time.Minute, kernel.Load{Active: 1}, 0)
			h.commit(`drainTimeout: "30s"`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, "")
			h.expect("1=10 2=10")
			h.commit(removeA)
			h.expect("1=0 2=10")
			story(h)
			h.expect("2=10")
			if h.expect("2=10"); len(h.memory.Departures) > 0 {
				t.Errorf("still remembers %+v", h.memory.Departures[0])
			}
		})
	}
}

func TestABackendThatReturnsStartsANewDrain(t *testing.T) {
	h := newHost(t, "")
	h.expect("1=10 2=10")
	h.commit(removeA)
	h.expect("1=0 2=10")
	h.after(4*time.Minute, kernel.Load{Active: 1}, 0)
	h.commit(`backends: a: address: "10.0.0.1"`)
	h.expect("1=10 2=10")
	h.commit(removeA)
	h.expect("1=0 2=10")
	h.after(4*time.Minute, kernel.Load{Active: 1}, 0)
	h.expect("1=0 2=10")
}

func TestUDPFlowsAreEndedByDeletion(t *testing.T) {
	flows := kernel.Load{Inactive: 1}
	h := newHost(t, `ports: main: protocol: "udp", backends: a: weight: 0`)
	h.expect("1=0 2=10")
	h.after(0, kernel.Load{}, 0)
	h.after(time.Hour, flows, 0)
	h.expect("1=0 2=10")

	t.Log("a live backend gets ten seconds")
	h.commit("backends: a: weight: 5")
	h.expect("1=5 2=10")
	h.input.Drains = []serving.Drain{{Service: "web", Backend: "a"}}
	h.expect("1=0 2=10")
	h.after(9*time.Second, flows, 1)
	h.expect("1=0 2=10")
	h.after(time.Second, flows, 2)
	h.expect("2=10")
	h.expect("2=10")
	h.input.Drains = nil
	h.expect("1=5 2=10")

	t.Log("a dead one gets none")
	h.health["b"] = health.Down
	h.expect("1=5 2=0")
	h.after(0, flows, 3)
	h.expect("1=5")
}

func TestHashingFallsBackForAsLongAsAWeightIsZero(t *testing.T) {
	h := newHost(t, `scheduler: "mh"`)
	h.expect("1=10 2=10")
	h.commit(removeA)
	h.expect("mh-fallback 1=0 2=10")
	h.after(0, kernel.Load{}, 0)
	before := h.input.Current
	h.expect("mh-fallback 2=10")
	if !serving.MayEndWorkaround(before, h.input.Current) {
		t.Error("nothing calls for another round")
	}
	h.expect("2=10")
}

func TestQuorumWithHysteresis(t *testing.T) {
	h := newHost(t, `quorum: 20, hysteresis: 5, backends: {c: address: "10.0.0.3", z: {address: "10.0.0.9", fallback: true}}`)
	h.health["a"] = health.Down
	h.expect("1=0 2=10 3=10")
	h.commit("backends: c: weight: 5")
	h.expect("1=0 2=10 3=5")
	h.commit("backends: c: weight: 4")
	h.expect("1=0 2=0 3=0 9=10")
	h.commit("backends: c: weight: 14")
	h.expect("1=0 2=0 3=0 9=10")

	t.Log("with the fallback down too, whatever is healthy serves")
	h.health["z"] = health.Down
	h.expect("1=0 2=10 3=14 9=0")
	h.health["z"] = health.Up
	h.commit("backends: c: weight: 15")
	h.expect("1=0 2=10 3=15 9=0")
}

func TestOldBackendsServeUntilTheirReplacementsHaveAnswered(t *testing.T) {
	h := newHost(t, `whenEmpty: "remove"`)
	h.expect("1=10 2=10")
	h.health["c"] = health.Unknown
	h.commit(`backends: {a: remove: true, b: weight: 0, c: address: "10.0.0.3"}`)
	h.expect("1=10 2=10 3=0")
	h.health["c"] = health.Up
	h.expect("1=0 2=0 3=10")
}

func TestWaitingForAnAnswerSparesNoBackendThatIsDownOrDrained(t *testing.T) {
	h := newHost(t, "")
	h.expect("1=10 2=10")
	h.health["c"], h.health["a"] = health.Unknown, health.Down
	h.input.Drains = []serving.Drain{{Service: "web", Backend: "b"}}
	h.commit(`backends: c: address: "10.0.0.3"`)
	h.expect("1=0 2=0 3=0")
}

func TestAnEmptyServiceIsRemovedOnlyAfterItsDrains(t *testing.T) {
	h := newHost(t, `whenEmpty: "remove"`)
	h.expect("1=10 2=10")
	h.commit(removeA)
	h.health["b"] = health.Down
	h.expect("1=0 2=0")
	h.after(0, kernel.Load{}, 0)
	if h.expect("nothing"); len(h.input.Current) > 0 {
		t.Error("the service is still there")
	}
}

func TestARestartLeavesAFallbackServingUntilAllHaveAnswered(t *testing.T) {
	h := newHost(t, `quorum: 30, backends: z: {address: "10.0.0.9", fallback: true}`)
	h.expect("1=0 2=0 9=10")
	h.health["b"] = health.Unknown
	h.expect("1=0 2=0 9=10")
}
