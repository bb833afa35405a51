package health

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// puppet is a backend whose every probe waits for the test's reply.
type puppet struct {
	t       *testing.T
	address netip.AddrPort
	probes  chan chan string
}

func newPuppet(t *testing.T) *puppet {
	p := &puppet{t: t, probes: make(chan chan string, 100)}
	p.address = serveTCP(t, "127.0.0.1", func(conn net.Conn) {
		reply := make(chan string, 1)
		p.probes <- reply
		select {
		case text := <-reply:
			_, _ = io.WriteString(conn, text)
		case <-t.Context().Done():
		}
	})
	return p
}

// answer replies to one probe for each of replies, and checks the state after
// the last. No other target of m may finish a probe meanwhile.
func (p *puppet) answer(m *Monitor, target model.Target, want model.Health, replies ...string) model.CheckStatus {
	p.t.Helper()
	for _, text := range replies {
		before := m.Counters().Probes
		eventually(p.t, "a probe arrives", func() bool { return len(p.probes) > 0 })
		<-p.probes <- text
		eventually(p.t, "the probe is counted", func() bool { return m.Counters().Probes > before })
	}
	status := m.snapshot()[target.Key()]
	if status.State != want {
		p.t.Fatalf("after %q: got %+v, want %s", replies, status, want)
	}
	return status
}

func TestStateSurvivesReloads(t *testing.T) {
	backend := newPuppet(t)
	target := targetOf(backend.address, topology.Check{Type: "tcp", Expect: "ok", Rise: 2, Fall: 3})
	m := startMonitor(t, Options{}, model.Watch{Target: target, Initial: model.Up})
	adopted := backend.answer(m, target, model.Up)
	if failing := backend.answer(m, target, model.Up, "no", "no"); adopted.Answered || !failing.Answered || failing.Since != adopted.Since {
		t.Errorf("went from %+v to %+v, want only an answer and an error more", adopted, failing)
	}

	unrelated := model.Watch{Target: targetOf(newPuppet(t).address, target.Check)}
	m.watchOnly([]model.Watch{unrelated, {Target: target, Initial: model.Down}})
	backend.answer(m, target, model.Up)
	down := backend.answer(m, target, model.Down, "no")
	m.watchOnly([]model.Watch{{Target: target, Initial: model.Up}})
	if got := backend.answer(m, target, model.Down); got != down || down.LastError == "" || down.Since.Before(adopted.Since) {
		t.Errorf("went from %+v to %+v, want both the same, with an error", down, got)
	}

	healed := newPuppet(t)
	edited := targetOf(healed.address, topology.Check{Type: "tcp", Expect: "fine", Rise: 2})
	m.watchOnly([]model.Watch{{Target: edited, Initial: down.State}})
	healed.answer(m, edited, model.Down, "fine")
	if up := healed.answer(m, edited, model.Up, "fine"); up.LastError != "" {
		t.Errorf("a healthy backend keeps the error %q", up.LastError)
	}
	if _, watched := m.snapshot()[target.Key()]; watched {
		t.Error("the old check is still watched")
	}
	if got := m.Counters(); got.Probes != 5 || got.Failures != 3 {
		t.Errorf("got %+v, want 5 probes and 3 failures", got)
	}
}

func TestIdenticalChecksShareOneProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target := quietWatches(1, topology.Check{Rise: 1000}, model.Unknown)[0].Target
		overridden := target
		overridden.Address, overridden.Check.Port = netip.AddrPortFrom(target.Address.Addr(), 99), target.Address.Port()
		m := startMonitor(t, Options{}, model.Watch{Target: overridden, Initial: model.Up}, model.Watch{Target: target, Initial: model.Down})
		if got := m.snapshot(); len(got) != 1 || got[target.Key()].State != model.Up {
			t.Errorf("got %+v, want one target that is up", got)
		}
		probesDuring(m, 5*time.Second)
		if got := probesDuring(m, 20*time.Second); got != 10 {
			t.Errorf("%d probes in 10 intervals", got)
		}
	})
}

func TestChangedSignalsOnlyChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMonitor(t, Options{}, quietWatches(10, topology.Check{}, model.Up)...)
		probesDuring(m, time.Second)
		if len(m.Changed()) != 1 {
			t.Fatal("no signal for the first answers")
		}
		<-m.Changed()
		if changes := m.Take(); len(changes) != 10 || len(m.Take()) != 0 {
			t.Errorf("the changes are %v, want each first answer once", changes)
		}
		if probesDuring(m, time.Minute) == 0 || len(m.Changed()) != 0 {
			t.Error("want probes that change nothing, and no signal")
		}
	})
}

func TestReloadOfALargeSetTouchesOnlyWhatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wanted := quietWatches(37_305, topology.Check{}, model.Up)
		m := startMonitor(t, Options{}, wanted[:37_205]...)
		synctest.Wait()
		before := m.snapshot()
		m.watchOnly(wanted[100:])
		after := m.snapshot()
		maps.DeleteFunc(before, func(key model.CheckKey, status model.CheckStatus) bool { return after[key] == status })
		if len(after) != 37_205 || len(before) != 100 {
			t.Errorf("%d targets, %d changed or gone; want 37205 and 100", len(after), len(before))
		}
	})
}

func TestSlowProbeNeitherOverlapsNorDelaysOthers(t *testing.T) {
	stuck := newPuppet(t)
	m := startMonitor(t, Options{},
		model.Watch{Target: targetOf(stuck.address, topology.Check{Type: "tcp", Expect: "ok"})},
		model.Watch{Target: targetOf(serveTCP(t, "127.0.0.1", staySilent), topology.Check{Type: "tcp"})})
	eventually(t, "the other target is probed 20 times", func() bool { return len(stuck.probes) > 0 && m.Counters().Probes >= 20 })
	if got := len(stuck.probes); got != 1 {
		t.Errorf("%d probes of the slow target at once", got)
	}
}

func TestProbesBeyondTheLimitWaitAndCountAsLate(t *testing.T) {
	backend := newPuppet(t)
	m := startMonitor(t, Options{})
	m.sockets.limit = 1
	target := targetOf(backend.address, topology.Check{Type: "tcp", Expect: "ok"})
	waiting := targetOf(backend.address, topology.Check{Type: "none"})
	m.watchOnly([]model.Watch{{Target: target}, {Target: waiting}})
	time.Sleep(time.Duration(brief))
	if got := m.Counters(); got.Probes != 0 {
		t.Fatalf("got %+v while the only slot was taken", got)
	}
	backend.answer(m, target, model.Up, "ok")
	awaitAnswer(t, m, waiting)
	if got := m.Counters(); got.Late == 0 {
		t.Errorf("got %+v, want a late probe", got)
	}
}

func TestAbortedProbesDoNotCount(t *testing.T) {
	for name, abort := range map[string]func(*Monitor){"Close": (*Monitor).Close, "Watch": func(m *Monitor) { m.watchOnly(nil) }} {
		t.Run(name, func(t *testing.T) {
			events := make(chan string, 2)
			address := serveTCP(t, "127.0.0.1", func(conn net.Conn) {
				events <- "connected"
				staySilent(conn)
				events <- "hung up"
			})
			wanted := model.Watch{Target: targetOf(address, topology.Check{Type: "tcp", Expect: "ok", Timeout: topology.Duration(time.Hour)}), Initial: model.Up}
			m := startMonitor(t, Options{}, wanted)
			eventually(t, "the probe connects", func() bool { return len(events) == 1 })
			abort(m)
			eventually(t, "the probe hangs up", func() bool { return len(events) == 2 })
			m.Close()
			m.watchOnly([]model.Watch{wanted})
			if got := m.Counters(); got != (model.ProbeCounters{}) || len(m.Changed()) != 0 {
				t.Errorf("got %+v and %d signals", got, len(m.Changed()))
			}
		})
	}
}

func TestOneServicesHangingProbesLeaveRoomForAnother(t *testing.T) {
	silent := serveTCP(t, "127.0.0.1", func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	var hanging []model.Watch
	for i := range 100 {
		check := topology.Check{Type: "tcp", Expect: fmt.Sprint("never", i), Timeout: topology.Duration(time.Hour)}
		hanging = append(hanging, model.Watch{Target: targetOf(silent, check), Service: "stuck"})
	}
	m := startMonitor(t, Options{})
	m.sockets.limit = 8
	m.Watch(hanging, nil)
	healthy := targetOf(serveTCP(t, "127.0.0.1", func(net.Conn) {}), topology.Check{Type: "tcp"})
	eventually(t, "the share is used up", func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return len(m.sockets.fast.waiting) == 0
	})
	m.Watch([]model.Watch{{Target: healthy, Service: "well"}}, nil)
	if got := awaitAnswer(t, m, healthy); got.State != model.Up || m.Status(hanging[99].Key()).Answered {
		t.Errorf("the healthy backend is %+v, or a queued probe counts as an answer", got)
	}
}
