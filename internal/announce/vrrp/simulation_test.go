package vrrp

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// commit is one version of the topology, for all hosts.
type commit struct {
	priorities       [4]uint8
	interval         time.Duration
	preempt, unicast bool
	groups           [4]string
	extraVIP         bool
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomCommit(random *rand.Rand) commit {
	c := commit{interval: pick(random, beat/2, beat, 3*beat), preempt: pick(random, true, false), unicast: pick(random, true, false), extraVIP: pick(random, true, false)}
	for i := range c.priorities {
		c.priorities[i] = pick[uint8](random, 1, 100, 100, 100, 101, 254)
		c.groups[i] = pick(random, "", "a", "a", "b")
	}
	return c
}

func (c commit) specsOf(index, hosts int) []spec {
	routersOf := func(index int) []spec {
		number := uint8(index + 1)
		return []spec{
			specOf(number, 1, "192.0.2.101"), specOf(number, 2, "192.0.2.102", "192.0.2.112"),
			specOf(number, 1, "2001:db8::1"), specOf(number, 2, "2001:db8::2", "2001:db8::12"),
		}
	}
	specs := routersOf(index)
	for i := range specs {
		s := &specs[i]
		s.Priority, s.Interval, s.Preempt, s.Unicast, s.SyncGroup = c.priorities[index], c.interval, c.preempt, c.unicast, c.groups[i]
		if !c.extraVIP {
			s.VIPs = s.VIPs[:1]
		}
		for other := range hosts {
			if other != index {
				s.Peers = append(s.Peers, routersOf(other)[i].Source)
			}
		}
	}
	return specs
}

// disturb does one random thing to one node. It returns the latest commit.
func (w *world) disturb(latest commit, on []commit) commit {
	i := w.random.IntN(len(w.nodes))
	n := w.nodes[i]
	n.frozen = false
	switch w.random.IntN(11) {
	case 0:
		w.loss = pick(w.random, 0, 0.2, 0.7)
	case 1, 2:
		n.side = w.random.IntN(2)
	case 3:
		n.frozen = true
	case 4:
		n.machine, n.backlog = machine{}, nil
		w.configure(n, n.specs...)
	case 5:
		latest = randomCommit(w.random)
		fallthrough
	case 6:
		on[i] = latest
		w.configure(n, latest.specsOf(i, len(w.nodes))...)
	case 7:
		n.specs[w.random.IntN(len(n.specs))].obstacle = pick(w.random, "", "down")
		w.configure(n, n.specs...)
	case 8:
		n.specs[w.random.IntN(len(n.specs))].Ready = pick(w.random, true, false)
		w.configure(n, n.specs...)
	case 9:
		w.do(n, pick(w.random, n.machine.beginHandover, n.machine.resume))
	case 10:
		n.sendError = pick(w.random, nil, errors.New("refused"))
	}
	w.run(time.Duration(w.random.IntN(1500)) * time.Millisecond)
	return latest
}

// checkInvariants holds at every step, whatever is going on.
func (w *world) checkInvariants() {
	for _, n := range w.nodes {
		for _, r := range n.machine.routers {
			if r.role != model.Master {
				continue
			}
			split := slices.ContainsFunc(r.group, func(other *instance) bool { return other.role != model.Master && other.Ready })
			if split || r.obstacle != "" {
				w.t.Fatalf("%s must not be master\n%s", r, w)
			}
		}
	}
}

// mastersOf returns each router's masters.
func (w *world) mastersOf() map[routerID][]int {
	masters := map[routerID][]int{}
	for i, n := range w.nodes {
		for _, r := range n.machine.routers {
			if r.role == model.Master {
				masters[r.id] = append(masters[r.id], i)
			}
		}
	}
	return masters
}

func (w *world) expectCalm() {
	w.t.Helper()
	const calm = 5 * time.Second
	w.run(retryPause + 10*time.Second + calm)
	for _, n := range w.nodes {
		for _, r := range n.machine.routers {
			if w.now.Sub(r.since) < calm || len(w.mastersOf()[r.id]) > 1 {
				w.t.Fatalf("%s has not settled\n%s", r, w)
			}
		}
	}
}

func TestAnyHistoryEndsWithOneMaster(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.observe = w.checkInvariants
			latest, hosts := randomCommit(w.random), 2+w.random.IntN(3)
			on := slices.Repeat([]commit{latest}, hosts)
			for i := range hosts {
				w.add(latest.specsOf(i, hosts)...)
			}
			for range 30 {
				latest = w.disturb(latest, on)
			}

			w.loss = 0
			for i, n := range w.nodes {
				n.side, n.frozen, n.sendError = 0, false, nil
				w.do(n, n.machine.resume)
				w.configure(n, on[i].specsOf(i, hosts)...)
			}
			w.expectCalm()

			for i, n := range w.nodes {
				w.configure(n, latest.specsOf(i, hosts)...)
			}
			w.expectCalm()
			for _, r := range w.nodes[0].machine.routers {
				masters := w.mastersOf()[r.id]
				if len(masters) != 1 || latest.preempt && latest.priorities[masters[0]] != slices.Max(latest.priorities[:hosts]) {
					t.Fatalf("%s has the masters %v\n%s", r, masters, w)
				}
			}
		})
	}
}

func TestOppositeTiesLeaveASyncGroupWithOneMaster(t *testing.T) {
	for seed := range uint64(50) {
		w := newWorld(t, seed)
		c := commit{priorities: [4]uint8{100, 100}, interval: beat, preempt: true, groups: [4]string{"a", "a", "a", "a"}}
		w.add(c.specsOf(0, 2)...).side = 1
		w.run(time.Duration(w.random.Int64N(int64(beat))))
		higherIPv4 := w.add(c.specsOf(1, 2)...)
		w.run(time.Second)
		w.nodes[0].side = 0
		w.insistOnHolder("2001:db8::1")
		w.run(2 * beat)
		w.insistOn(higherIPv4)
		w.run(5 * time.Second)
	}
}

func TestMoreVIPsThanAnAdvertHolds(t *testing.T) {
	for first, listed := range map[netip.Addr]int{ip("198.18.0.0"): 255, ip("2001:db8::"): 90} {
		var vips []string
		for address := first; len(vips) < 300; address = address.Next() {
			vips = append(vips, address.String())
		}
		w := newWorld(t, 0)
		a, b := w.add(specOf(1, 1, vips...).ranked(150)), w.add(specOf(2, 1, vips...))
		w.run(time.Second)
		w.expectMaster(a)
		addresses := a.sent[0].addresses
		if len(addresses) != listed || addresses[0].IsLinkLocalUnicast() != (topology.FamilyOf(first) == topology.IPv6) {
			t.Errorf("listed %d addresses from %s on", len(addresses), addresses[0])
		}
		if w.modeOn(a, vips[299]) != lease || b.status().Counters != (model.RouterCounters{}) {
			t.Errorf("the last VIP is not held, or the backup objects: %+v", b.status().Counters)
		}
	}
}
