package engine_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// withTrackers gives the first router a tracker that it needs, and the second one that it prefers.
func withTrackers(router *render.Router) {
	name, weight := "needed", 0
	if router.VRID == 2 {
		name, weight = "preferred", -60
	}
	router.Trackers = []topology.Tracker{{Name: name, Weight: weight, Check: topology.Check{Type: "file", Name: name}}}
}

// canServe is the truth, which no gateway knows of another.
func (h *host) canServe(vip int) bool {
	if h.engine == nil || h.isCut || (vip == 0 && h.failing["needed"]) {
		return false
	}
	for service, weights := range h.commits[len(h.commits)-1].services {
		for backend := range weights {
			if service%vips == vip && !h.down[backendAddress(backend)] {
				return true
			}
		}
	}
	return false
}

// Promise 5, on each side of a partition.
func TestAVIPLivesOnAGatewayThatCanServeIt(t *testing.T) {
	t.Parallel()
	const seeds, steps = 20, 100
	for seed := range uint64(seeds) {
		s, preempt := newSite(t, seed, 2+int(seed%2), 100), seed%4 < 2
		s.push(func(c *commit) {
			c.edit = func(router *render.Router) {
				router.Preempt = preempt
				withTrackers(router)
			}
		})
		for _, h := range s.hosts {
			h.poll()
		}
		s.run(settleTime)
		var story []string
		for step := range steps {
			story = append(story, s.upset())
			// Some upsets come before the last has played out.
			if s.random.IntN(3) == 0 {
				s.run(time.Duration(s.random.IntN(8)) * tick)
				continue
			}
			s.run(settleTime + tick)
			s.checkHolders(preempt)
			if t.Failed() {
				t.Fatalf("seed %d, step %d, after:\n%s", seed, step, strings.Join(story[max(0, len(story)-12):], "\n"))
			}
		}
	}
}

func (s *site) upset() string {
	h := s.hosts[s.random.IntN(len(s.hosts))]
	switch choice := s.random.IntN(9); {
	case h.engine == nil:
		h.start()
		return fmt.Sprintf("gw%d starts", h.number)
	case choice == 0:
		h.crash()
		return fmt.Sprintf("gw%d crashes", h.number)
	case choice == 1:
		h.restart()
		return fmt.Sprintf("gw%d restarts", h.number)
	case choice == 2:
		h.side = s.random.IntN(3) / 2
		return fmt.Sprintf("gw%d is on side %d", h.number, h.side)
	case choice < 5:
		h.isCut = s.random.IntN(2) == 0
		return fmt.Sprintf("gw%d is cut from the backends: %v", h.number, h.isCut)
	case choice < 7:
		name := []string{"needed", "preferred"}[choice%2]
		h.failing[name] = s.random.IntN(3) == 0
		return fmt.Sprintf("gw%d: %s fails: %v", h.number, name, h.failing[name])
	}
	backend := backendAddress(s.random.IntN(backends))
	s.down[backend] = !s.down[backend]
	return fmt.Sprintf("%s is down: %v", backend, s.down[backend])
}

func (s *site) checkHolders(preempt bool) {
	for vip, masters := range s.masters() {
		for side := range 2 {
			holders := slices.DeleteFunc(slices.Clone(masters), func(number int) bool { return s.hosts[number].side != side })
			able := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.side != side || !h.canServe(vip) })
			slices.SortStableFunc(able, func(a, b *host) int {
				return cmp.Compare(fmt.Sprint(vip == 1 && a.failing["preferred"]), fmt.Sprint(vip == 1 && b.failing["preferred"]))
			})
			switch {
			case len(holders) > 1, len(able) > 0 && len(holders) == 0:
				s.t.Errorf("VIP %d has the holders %v on side %d", vip, holders, side)
			case len(able) > 0 && !s.hosts[holders[0]].canServe(vip):
				s.t.Errorf("gw%d holds VIP %d and cannot serve it, while gw%d can", holders[0], vip, able[0].number)
			case len(able) > 0 && preempt && holders[0] != able[0].number:
				s.t.Errorf("gw%d holds VIP %d, and gw%d outranks it", holders[0], vip, able[0].number)
			}
		}
	}
}

func (s *site) expectMasters(duration time.Duration, want int) {
	s.t.Helper()
	for end := s.now.Add(duration); s.now.Before(end); s.run(tick) {
		if got := s.masters(); !reflect.DeepEqual(got, [vips][]int{{want}, {want}}) {
			s.t.Fatalf("the masters are %v, want gw%d", got, want)
		}
	}
}

func TestAnOutageOfTheBackendsMovesNothing(t *testing.T) {
	t.Parallel()
	for first := range 2 {
		s := newSite(t, 1, 2, 100)
		// One gateway sees each change two seconds before the other.
		for _, isCut := range []bool{true, false} {
			s.hosts[first].isCut = isCut
			s.expectMasters(2*time.Second, 0)
			s.hosts[1-first].isCut = isCut
			s.expectMasters(time.Minute, 0)
		}
	}
}

func TestADrainMovesNoVIP(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, 100)
	for backend := range 5 {
		s.hosts[0].order(model.Request{Command: model.DrainCommand, Target: model.Drain{Address: backendAddress(backend)}})
	}
	s.expectMasters(time.Minute, 0)
}

func TestAFreshHostWithEmptyServicesDoesNotPreempt(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, 50)
	s.hosts[0].crash()
	s.push(func(c *commit) {
		for service := range c.services {
			clear(c.services[service])
		}
	})
	s.hosts[1].poll()
	s.run(settleTime)
	fresh := s.hosts[0]
	clear(fresh.kernel)
	fresh.disk.Applied, fresh.disk.Owned = &model.Applied{}, &model.Owned{}
	fresh.start()
	fresh.poll()
	s.expectMasters(2*time.Minute, 1)
	fresh.expect(0, "")
}

func TestAMasterThatCannotWriteItsTableYields(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, 100)
	h := s.hosts[0]
	h.refusesAll = true
	clear(h.kernel)
	s.run(2 * settleTime)
	s.expectMasters(time.Minute, 1)
	h.refusesAll = false
	s.run(2 * settleTime)
	s.expectMasters(tick, 0)
}

func TestACommitThatBreaksEveryServiceMovesNothingWhileThePeerLacksIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, 2, 100)
	s.down[backendAddress(5)] = true
	s.push(func(c *commit) {
		for service := range c.services {
			c.services[service] = map[int]uint32{5: 1}
		}
	})
	for _, h := range s.hosts {
		h.poll()
		s.expectMasters(20*time.Second, 0)
	}
	s.expectMasters(time.Minute, 0)
}
