package vrrp

import (
	"testing"
	"time"
)

// pause ends a node's process for a restart, and returns the end of the lease that it leaves.
func (w *world) pause(n *node) time.Time {
	w.do(n, n.machine.pause)
	w.do(n, n.machine.stop)
	return strongest(n.machine.claims(w.now))[n.specs[0].VIPs[0]].ends
}

var pausedForms = map[string]func(*spec){
	"as usual":        func(*spec) {},
	"with no preempt": func(s *spec) { s.Preempt = false },
	"at 30 ms":        func(s *spec) { s.Interval = 30 * time.Millisecond },
	"at 10 s":         func(s *spec) { s.Interval = 10 * time.Second },
	"in version 2":    func(s *spec) { s.Version, s.Interval = 2, time.Second },
}

func pausedPair(t *testing.T, form func(*spec)) (w *world, master, backup *node, leaseEnds time.Time) {
	w = newWorld(t, 1)
	master = w.add(specOf(1, 1, vip4).ranked(254).with(form))
	w.run(ElectionFor(master.specs[0].Interval))
	backup = w.add(specOf(2, 1, vip4).ranked(253).with(form))
	w.run(ElectionFor(master.specs[0].Interval))
	w.expectMaster(master)
	return w, master, backup, w.pause(master)
}

func TestAMasterThatRestartsIsMasterAgain(t *testing.T) {
	for name, form := range pausedForms {
		t.Run(name, func(t *testing.T) {
			w, master, backup, leaseEnds := pausedPair(t, form)
			w.run(7 * time.Second)
			master.machine, master.backlog = machine{}, nil
			w.configure(master, master.specs...)
			if allowed := master.machine.claims(w.now)[0].ends; allowed.Before(leaseEnds) {
				t.Errorf("the new process cuts the lease by %s", leaseEnds.Sub(allowed))
			}
			w.run(leaseEnds.Sub(w.now))
			w.expectMaster(master)
			expect(t, "the backup's transitions", backup.status().Counters.Transitions, 0)
		})
	}
}

func TestAPeerTakesOverBeforeAPausedLeaseEnds(t *testing.T) {
	for name, form := range pausedForms {
		t.Run(name, func(t *testing.T) {
			w, _, backup, leaseEnds := pausedPair(t, form)
			w.edit(backup, func(s *spec) { s.Priority = 1 })
			w.run(leaseEnds.Sub(w.now))
			w.expectMaster(backup)
		})
	}
}
