package vrrp

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const beat = 100 * time.Millisecond

// world is a simulated link, with machines on it and a clock.
type world struct {
	t      testing.TB
	random *rand.Rand
	now    time.Time
	nodes  []*node
	// flying is sorted by arrival.
	flying []flight
	loss   float64
	// observe is called after every step.
	observe func()
}

type node struct {
	machine machine
	specs   []spec
	// Nodes hear each other only on the same side.
	side      int
	frozen    bool
	backlog   []flight
	sendError error
	sent      []advert
	handovers []error
}

type flight struct {
	at     time.Time
	to     *node
	on     channel
	packet packet
}

func newWorld(t testing.TB, seed uint64) *world {
	return &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), observe: func() {}}
}

// specOf describes a router of the host with that number. Link-local addresses
// fall as IPv4 addresses rise, so the families break ties in opposite ways.
func specOf(number, vrid uint8, vips ...string) spec {
	s := spec{Router: Router{
		VRID: vrid, Family: topology.FamilyOf(ip(vips[0])), Version: 3, Interface: "eth0",
		Source: netip.AddrFrom4([4]byte{192, 0, 2, number}), Priority: 100, Interval: beat, Preempt: true, Ready: true,
	}}
	if s.Family == topology.IPv6 {
		s.Source = netip.AddrFrom16([16]byte{0xfe, 0x80, 15: 255 - number})
	}
	for _, vip := range vips {
		s.VIPs = append(s.VIPs, render.Address{IP: ip(vip), Interface: "eth0"})
	}
	return s
}

func (s spec) with(edit func(*spec)) spec {
	edit(&s)
	return s
}

func (s spec) ranked(priority uint8) spec { return s.with(func(s *spec) { s.Priority = priority }) }

func (w *world) add(specs ...spec) *node {
	n := &node{}
	w.nodes = append(w.nodes, n)
	w.configure(n, specs...)
	return n
}

func (w *world) configure(n *node, specs ...spec) {
	n.specs = slices.Clone(specs)
	w.do(n, func(now time.Time) { n.machine.configure(now, slices.Clone(specs)) })
}

// edit changes all of a node's routers.
func (w *world) edit(n *node, edit func(*spec)) {
	for i := range n.specs {
		edit(&n.specs[i])
	}
	w.configure(n, n.specs...)
}

// do is one turn of a node's loop.
func (w *world) do(n *node, command func(now time.Time)) {
	for _, f := range n.backlog {
		n.machine.hear(w.now, f.on, f.packet)
	}
	n.backlog = nil
	w.advance(n)
	if command != nil {
		command(w.now)
		w.advance(n)
	}
	w.observe()
}

func (w *world) advance(n *node) {
	done := n.machine.advance(w.now)
	if done.handoverEnded {
		n.handovers = append(n.handovers, done.handoverError)
	}
	for _, out := range done.adverts {
		out.router.noteSent(w.now, n.sendError)
		for _, p := range out.packets {
			if n.sendError == nil {
				w.transmit(n, out.router.id.channel, p)
			}
		}
	}
}

func (w *world) transmit(from *node, on channel, p packet) {
	a, err := p.decode()
	if err != nil {
		w.t.Fatalf("sent an invalid advert: %v", err)
	}
	from.sent = append(from.sent, a)
	at := w.now.Add(time.Duration(1+w.random.IntN(2000)) * time.Microsecond)
	if len(w.flying) > 0 && at.Before(w.flying[len(w.flying)-1].at) {
		at = w.flying[len(w.flying)-1].at
	}
	for _, to := range w.nodes {
		addressed := p.destination.IsMulticast() || slices.ContainsFunc(to.specs, func(s spec) bool { return s.Source == p.destination })
		if to != from && to.side == from.side && addressed && w.random.Float64() >= w.loss {
			w.flying = append(w.flying, flight{at, to, on, p})
		}
	}
}

func (w *world) run(duration time.Duration) {
	for end := w.now.Add(duration); ; {
		next := end
		if len(w.flying) > 0 {
			next = earliest(next, w.flying[0].at)
		}
		for _, n := range w.nodes {
			if !n.frozen {
				next = earliest(next, n.machine.wakeAt)
			}
		}
		if next.After(w.now) {
			w.now = next
		}
		for ; len(w.flying) > 0 && !w.flying[0].at.After(w.now); w.flying = w.flying[1:] {
			w.flying[0].to.backlog = append(w.flying[0].to.backlog, w.flying[0])
		}
		for _, n := range w.nodes {
			if due := n.machine.wakeAt; !n.frozen && (n.backlog != nil || !due.IsZero() && !due.After(w.now)) {
				w.do(n, nil)
			}
		}
		if w.now.Equal(end) {
			return
		}
	}
}

func (n *node) status() model.RouterStatus { return n.machine.status()[0] }

func (w *world) modeOn(n *node, vip string) mode {
	if c := strongest(n.machine.claims(w.now))[render.Address{IP: ip(vip), Interface: "eth0"}]; c != nil {
		return c.mode
	}
	return release
}

// expectMaster checks that one node is master of all its routers, and that no
// other running node is master of any.
func (w *world) expectMaster(master *node) {
	w.t.Helper()
	for i, n := range w.nodes {
		for _, s := range n.machine.status() {
			if !n.frozen && (s.Role == model.Master) != (n == master) {
				w.t.Fatalf("node %d is %s of vrid %d (%s)\n%s", i, s.Role, s.VRID, s.Family, w)
			}
		}
	}
}

// insistOn checks the master after every step from now on.
func (w *world) insistOn(master *node) {
	w.expectMaster(master)
	w.observe = func() { w.expectMaster(master) }
}

// insistOnHolder checks after every step from now on that some node holds a VIP.
func (w *world) insistOnHolder(vip string) {
	w.observe = func() {
		if !slices.ContainsFunc(w.nodes, func(n *node) bool { return w.modeOn(n, vip) >= lease }) {
			w.t.Fatalf("no node holds %s\n%s", vip, w)
		}
	}
}

func (w *world) String() string {
	text := ""
	for i, n := range w.nodes {
		for _, s := range n.machine.status() {
			text += fmt.Sprintf("node %d: vrid %d %s %q priority %d: %s for %s %s\n", i, s.VRID, s.Family, s.SyncGroup, s.Priority, s.Role, w.now.Sub(s.Since), s.Fault)
		}
	}
	return text
}
