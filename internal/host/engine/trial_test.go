package engine_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func (s *site) change(service int, change func(*render.Service)) {
	s.push(func(c *commit) { c.changes[service] = change })
}

func eachBackend(change func(*render.Backend)) func(*render.Service) {
	return func(service *render.Service) {
		for i := range service.Backends {
			change(&service.Backends[i])
		}
	}
}

func withTypo(service *render.Service) { service.Check = &topology.Check{Type: "http", Path: typo} }
func withPath(service *render.Service) {
	service.Check = &topology.Check{Type: "http", Path: "/healthz"}
}

var (
	withClosedPort    = eachBackend(func(b *render.Backend) { b.Address = netip.AddrPortFrom(b.Address.Addr(), closedPort) })
	withDirectRouting = eachBackend(func(b *render.Backend) { b.Method = topology.MethodDirect })
)

// downtime runs the site, and returns how long its first service has failed on the host.
func (h *host) downtime(duration time.Duration) (down time.Duration) {
	for range duration / tick {
		if h.site.run(tick); !h.serves() {
			down += tick
		}
	}
	return down
}

func (h *host) expectKeptOut(reverted bool, words ...string) {
	h.t.Helper()
	s := h.engine.Snapshot()
	if s.Held == nil || s.Held.By != model.ByTrial || s.Held.Reverted != reverted || s.Trial != nil || s.Held.Commit.Commit != h.commits[len(h.commits)-1].hash {
		h.t.Fatalf("held: %+v, on trial: %+v", s.Held, s.Trial)
	}
	for _, word := range words {
		if !strings.Contains(s.Held.Reason, word) {
			h.t.Errorf("no %q in %q", word, s.Held.Reason)
		}
	}
}

func (h *host) expectProven() {
	h.t.Helper()
	s, newest := h.engine.Snapshot(), h.commits[len(h.commits)-1].hash
	if saved := h.disk.Applied.Current(); saved.Commit != newest || saved.Unproven || s.Held != nil || s.Trial != nil || h.disk.Orders.Verdict != nil {
		h.t.Fatalf("saved: %+v, want %s; held: %+v, on trial: %+v", saved, newest, s.Held, s.Trial)
	}
	for _, p := range h.watches {
		if p.IsTrial {
			h.t.Fatalf("%+v is still probed", p)
		}
	}
}

func soleHost(t *testing.T) *host {
	t.Parallel()
	return newSite(t, 1, 1, 100).hosts[0]
}

func TestAMistakeThatShowsBeforehandIsNeverApplied(t *testing.T) {
	tracker := topology.Tracker{Name: "proxy", Check: topology.Check{Type: "process", Name: "haprxy"}}
	for evidence, mistake := range map[string]func(*commit){
		`would stop: backend "b0" at 10.0.0.1:80 fails the new check`: func(c *commit) { c.changes[0] = withTypo },
		"10.0.0.1:8008 fails the new check":                           func(c *commit) { c.changes[0] = withClosedPort },
		`would send clients to backend "b1"`: func(c *commit) {
			c.changes[0] = func(s *render.Service) {
				s.Check, s.Backends[1].Address = &topology.Check{Type: "tcp", Port: 8404}, netip.AddrPortFrom(backendAddress(1), closedPort)
			}
		},
		"weigh less than 3": func(c *commit) { c.changes[0] = func(s *render.Service) { s.Quorum = 3 } },
		"there is no eht0":  func(c *commit) { c.edit = func(r *render.Router) { r.Interface = missingLink } },
		"tracker proxy":     func(c *commit) { c.edit = func(r *render.Router) { r.Trackers = []topology.Tracker{tracker} } },
	} {
		t.Run(evidence, func(t *testing.T) {
			h := soleHost(t)
			h.failing["haprxy"] = true
			h.onWrite = func(o reconcile.Operation) { t.Errorf("it did %s", o) }
			h.push(mistake)
			h.poll()
			id := h.order(model.Request{Command: model.SyncCommand})
			h.site.run(5 * time.Second)
			h.expectKeptOut(false, evidence, "Allow-Outage: s")
			if _, isAnswered := h.answers[id]; !isAnswered || len(h.masters()[0]) != 1 {
				t.Errorf("the sync is answered: %t; the masters are %v", isAnswered, h.masters())
			}
		})
	}
}

// holdThroughAnOutage returns while the backends are still cut off.
func (h *host) holdThroughAnOutage(mistake func(*render.Service)) {
	h.change(0, mistake)
	h.poll()
	h.site.run(5 * time.Second)
	h.isCut = true
	h.site.run(time.Minute)
}

func TestAnOutageLetsNoHeldMistakeIn(t *testing.T) {
	mistakes := map[string]func(*render.Service){"a check": withTypo, "a port": withClosedPort, "a quorum": func(s *render.Service) { s.Quorum = 30 }}
	for name, meanwhile := range map[string]func(*host){
		"an empty commit": func(h *host) { h.push(func(*commit) {}) },
		"a weight":        func(h *host) { h.push(func(c *commit) { c.services[0][1], c.services[1][1] = 7, 7 }) },
		"a restart":       func(h *host) { h.restart() },
	} {
		for kind, mistake := range mistakes {
			t.Run(kind+", then "+name, func(t *testing.T) {
				h := soleHost(t)
				h.holdThroughAnOutage(mistake)
				meanwhile(h)
				h.poll()
				h.site.run(time.Minute)
				h.isCut = false
				h.site.run(time.Second)
				if h.expectKeptOut(false); !h.serves() {
					t.Error("the service has not come back")
				}
			})
		}
	}
}

func TestAnOutageKeepsNoFixOut(t *testing.T) {
	h := soleHost(t)
	h.holdThroughAnOutage(withTypo)
	h.change(0, withPath)
	h.poll()
	h.site.run(2 * time.Second)
	h.expectProven()
}

func TestAPortThatWasClosedAlreadyHoldsNoNewCheck(t *testing.T) {
	h := soleHost(t)
	for _, path := range []string{"/old", "/new"} {
		h.push(func(c *commit) {
			c.services[5], c.changes[5] = map[int]uint32{0: 1, 1: 1}, func(s *render.Service) {
				s.Check, s.Backends[1].Address = &topology.Check{Type: "http", Port: 8404, Path: path}, netip.AddrPortFrom(backendAddress(1), closedPort)
			}
		})
		h.poll()
		h.site.run(5 * time.Second)
		h.expectProven()
	}
}

func TestAnOutageBesideANewHostRouteHoldsNothingForLong(t *testing.T) {
	for name, isToBlame := range map[string]bool{"the route": true, "an outage": false} {
		t.Run(name, func(t *testing.T) {
			h, hasCome := soleHost(t), false
			h.push(func(c *commit) {
				c.edit = func(r *render.Router) {
					r.HostRoutes = []topology.HostRoute{{Prefix: netip.MustParsePrefix("10.0.0.0/24")}}
				}
			})
			h.poll()
			for range 30 * time.Second / tick {
				isInForce := h.engine.Snapshot().Plan.Routers[0].HostRoutes != nil
				hasCome = hasCome || isInForce
				h.isCut = isInForce || (hasCome && !isToBlame)
				h.site.run(tick)
			}
			if isToBlame {
				h.expectKeptOut(true)
			} else {
				h.expectProven()
			}
		})
	}
}

func TestAHeldCommitIsAdmittedOnceItsBackendsPass(t *testing.T) {
	h := soleHost(t)
	h.down[backendAddress(5)] = true
	h.push(func(c *commit) { c.services[0] = map[int]uint32{5: 1} })
	h.poll()
	down := h.downtime(time.Minute)
	h.expectKeptOut(false, "b5")
	h.down[backendAddress(5)] = false
	if down += h.downtime(5 * time.Second); down != 0 {
		t.Errorf("the service failed for %s", down)
	}
	h.expectProven()
}

func TestWhatIsNoMistakeIsNotHeld(t *testing.T) {
	for name, edit := range map[string]func(*host, *commit){
		"a service that was down": func(h *host, c *commit) {
			h.isCut, c.changes[0] = true, withTypo
		},
		"a new service": func(_ *host, c *commit) { c.services[5], c.changes[5] = map[int]uint32{0: 1}, withTypo },
		"a removal":     func(_ *host, c *commit) { delete(c.services, 0) },
		"weights of 0":  func(_ *host, c *commit) { c.services[0], c.changes[0] = map[int]uint32{0: 0, 1: 0}, withTypo },
		"the removal of the only backend that passes": func(h *host, c *commit) {
			h.down[backendAddress(1)], c.services[0], c.changes[0] = true, map[int]uint32{1: 1}, withPath
		},
		"one more backend, which is down": func(h *host, c *commit) { h.down[backendAddress(5)], c.services[0][5] = true, 1 },
		"a trailer": func(_ *host, c *commit) {
			c.changes[0], c.changes[1], c.allows.Outages = withTypo, withDirectRouting, []string{"s0", "s1"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := soleHost(t)
			h.push(func(c *commit) { edit(h, c) })
			h.poll()
			h.site.run(2 * time.Second)
			h.expectProven()
		})
	}
}

func TestACommitWithNothingToTryWaitsOnlyForTheDisk(t *testing.T) {
	h := soleHost(t)
	h.push(func(c *commit) { c.services[0][0] = 7 })
	h.poll()
	if _, isSave := h.slow[0].(model.Save); len(h.slow) != 1 || !isSave {
		t.Fatalf("it waits for %+v", h.slow)
	}
	h.finishSlowWork()
	h.expectProven()
}

func TestATrailerAllowsOnlyItsService(t *testing.T) {
	h := soleHost(t)
	h.push(func(c *commit) { c.changes[0], c.changes[1], c.allows.Outages = withTypo, withTypo, []string{"s0"} })
	h.poll()
	h.site.run(5 * time.Second)
	h.expectKeptOut(false, `"s1"`)
}

func TestResumeLetsOnlyTheHeldPlanThrough(t *testing.T) {
	for name, mistake := range map[string]func(*render.Service){"held": withTypo, "reverted": withDirectRouting} {
		t.Run(name, func(t *testing.T) {
			h := soleHost(t)
			h.change(0, mistake)
			h.poll()
			h.site.run(5 * time.Second)
			h.order(model.Request{Command: model.ResumeCommand})
			h.site.run(5 * time.Second)
			h.expectProven()
			if stops := h.disk.Runtime.Stops; stops != nil {
				t.Errorf("an outage that was allowed counts as %v", stops)
			}
			h.change(1, withTypo)
			h.poll()
			h.site.run(5 * time.Second)
			h.expectKeptOut(false, `"s1"`)
		})
	}
}

func TestACommitThatBreaksTheTableIsReverted(t *testing.T) {
	h := soleHost(t)
	h.push(func(c *commit) { c.changes[0], c.services[5] = withDirectRouting, map[int]uint32{0: 1} })
	h.poll()
	if down := h.downtime(10 * time.Second); down == 0 || down > 2*time.Second || h.weights(5) != "absent" {
		t.Errorf("the service failed for %s, and the new one is %s", down, h.weights(5))
	}
	h.expectKeptOut(true, "answered 0 of 4 probes", "4 of 4 before")

	h.restart()
	h.poll()
	if down := h.downtime(10 * time.Second); down != 0 {
		t.Errorf("after a restart, the service failed for %s", down)
	}
	h.expectKeptOut(true)
}

func TestOneUnreachableBackendIsEnoughToRevert(t *testing.T) {
	h := soleHost(t)
	h.unreachable[backendAddress(5)] = true
	h.push(func(c *commit) { c.services[0][5] = 1 })
	h.poll()
	h.site.run(10 * time.Second)
	h.expectKeptOut(true, "answered 6 of 9")
}

func TestProbesReachABackendThatTheSchedulerAvoids(t *testing.T) {
	h := soleHost(t)
	h.unreachable[backendAddress(5)], h.unanswered = true, map[netip.AddrPort]int{}
	h.push(func(c *commit) { c.services[0][5] = 1 })
	h.poll()
	h.site.run(10 * time.Second)
	h.expectKeptOut(true, "answered 8 of 9")
}

func TestOneStuckClientCountsOnlyIfChanceDoesNotExplainIt(t *testing.T) {
	for name, test := range map[string]struct {
		answered, stray int
		isReverted      bool
	}{"many are answered": {200, 0, true}, "few are answered": {20, 0, false}, "others go unanswered too": {200, 5, false}} {
		t.Run(name, func(t *testing.T) {
			h, flows := soleHost(t), map[model.Flow]bool{}
			flow := func(client, backend int) model.Flow {
				return model.Flow{Client: netip.AddrPortFrom(gatewayAddress(50), uint16(client)), Destination: netip.AddrPortFrom(backendAddress(backend), 80)}
			}
			for i := range test.answered + test.stray {
				flows[flow(i, 0)] = i < test.answered
			}
			h.clients = map[render.Frontend]map[model.Flow]bool{frontendOf(0): flows}
			h.push(func(c *commit) { c.services[0][5] = 1 })
			h.poll()
			for range 15 * time.Second / tick {
				if len(h.servingOf(frontendOf(0))) == 3 {
					flows[flow(1000, 5)] = false
				}
				h.site.run(tick)
			}
			if test.isReverted {
				h.expectKeptOut(true, "each new client of 10.0.0.6:80 unanswered, 1 in all")
			} else {
				h.expectProven()
			}
		})
	}
}

func TestClientsThatGoUnansweredRevertACommit(t *testing.T) {
	h := soleHost(t)
	flows := map[model.Flow]bool{}
	h.clients = map[render.Frontend]map[model.Flow]bool{frontendOf(0): flows}
	for step := range 40 {
		if step == 5 {
			h.change(0, func(s *render.Service) { s.SNAT = true })
			h.poll()
		}
		for _, d := range h.servingOf(frontendOf(0)) {
			flows[model.Flow{Client: netip.AddrPortFrom(gatewayAddress(50), uint16(step)), Destination: d.Address}] = !h.engine.Snapshot().Plan.Services[0].SNAT
		}
		h.site.run(tick)
	}
	h.expectKeptOut(true, "new clients of 10.0.0.", "unanswered")
}

func TestARefusedWriteRevertsACommit(t *testing.T) {
	h := soleHost(t)
	h.onWrite = func(o reconcile.Operation) { h.refusesAll = o.Scheduling.Scheduler == "absent" }
	h.change(0, func(s *render.Service) { s.Scheduler = "absent" })
	h.poll()
	h.site.run(5 * time.Second)
	if h.expectKeptOut(true, "could not be loaded"); !h.engine.Snapshot().Serving.Converged {
		t.Error("the host has not converged")
	}
}

func TestACommitIsAppliedAgainIfItsRevertMendsNothing(t *testing.T) {
	h := soleHost(t)
	h.onWrite = func(reconcile.Operation) {
		h.unreachable[backendAddress(0)], h.unreachable[backendAddress(1)] = true, true
	}
	h.change(0, func(s *render.Service) { s.Scheduler = "rr" })
	h.poll()
	h.site.run(10 * time.Second)
	if h.expectProven(); !strings.Contains(h.engine.Snapshot().Acquittal, "applied again") {
		t.Errorf("it says %q", h.engine.Snapshot().Acquittal)
	}
}

// Each moment of a trial is one at which the next commit, or a crash, may come.
func atEachMoment(t *testing.T, mistake func(*render.Service), test func(h *host)) {
	t.Parallel()
	for moment := range 24 {
		h := newSite(t, uint64(moment), 1, 100).hosts[0]
		h.push(func(c *commit) { c.changes[0], c.services[5] = mistake, map[int]uint32{0: 1} })
		h.poll()
		for step := range moment {
			if h.finishOne(); step%3 == 2 {
				h.now = h.now.Add(tick)
				h.probe()
				h.step(model.Tick{Routers: h.vrrp.Status()})
			}
		}
		if test(h); t.Failed() {
			t.Fatalf("at moment %d", moment)
		}
	}
}

func TestAFixNeverWaitsForTheCommitThatItFixes(t *testing.T) {
	for name, mistake := range map[string]func(*render.Service){"held": withTypo, "reverted": withDirectRouting} {
		t.Run(name, func(t *testing.T) {
			atEachMoment(t, mistake, func(h *host) {
				h.change(0, withPath)
				h.poll()
				h.site.run(3 * tick)
				h.expectProven()
			})
		})
	}
}

func TestALaterCommitHidesNoMistake(t *testing.T) {
	atEachMoment(t, withDirectRouting, func(h *host) {
		h.push(func(c *commit) { c.services[1][1] = 7 })
		h.poll()
		h.site.run(10 * time.Second)
		if h.expectKeptOut(true); !h.serves() {
			t.Errorf("the service has %s", h.weights(0))
		}
	})
}

func TestATrialSurvivesACrashAtAnyMoment(t *testing.T) {
	t.Run("a harmful commit", func(t *testing.T) {
		atEachMoment(t, withDirectRouting, func(h *host) {
			h.crash()
			if h.start(); !h.serves() || h.weights(5) != "absent" {
				t.Errorf("the next agent serves %s, and %s", h.weights(0), h.weights(5))
			}
			h.poll()
			h.site.run(10 * time.Second)
			h.expectKeptOut(true)
		})
	})
	t.Run("a harmless commit", func(t *testing.T) {
		atEachMoment(t, func(s *render.Service) { s.Scheduler = "rr" }, func(h *host) {
			h.crash()
			h.start()
			h.poll()
			if down := h.downtime(5 * time.Second); down != 0 {
				t.Errorf("the service failed for %s", down)
			}
			h.expectProven()
		})
	})
}

func TestAPlanThatKillsTheAgentTwiceStaysOut(t *testing.T) {
	h := soleHost(t)
	h.change(0, func(s *render.Service) { s.Scheduler = "rr" })
	for _, end := range []func(){h.crash, h.restart, h.restart, h.crash} {
		for h.poll(); h.kernel[frontendOf(0)].Scheduler != "rr"; h.probe() {
			if h.engine.Snapshot().Held != nil {
				t.Fatalf("it is held: %+v", h.engine.Snapshot().Held)
			}
			h.finishOne()
		}
		h.slow = slices.DeleteFunc(h.slow, func(effect model.Effect) bool { _, is := effect.(model.TableProbed); return is })
		if end(); h.engine == nil {
			h.start()
		}
	}
	h.poll()
	h.site.run(5 * time.Second)
	h.expectKeptOut(true, "died 2 times")
}

func TestWithoutTheTrialAMistakeStopsAService(t *testing.T) {
	h := soleHost(t)
	h.noTrial = true
	h.restart()
	h.change(0, withTypo)
	h.poll()
	h.site.run(5 * time.Second)
	h.expectProven()
	h.restart()
	h.site.run(5 * time.Second)
	if stops := h.engine.Serving().Runtime().Stops; len(stops) != 1 || stops[0].Frontend != frontendOf(0) {
		t.Errorf("the services that have stopped are %v", stops)
	}
	h.change(0, withPath)
	h.poll()
	if h.site.run(5 * time.Second); h.disk.Runtime.Stops != nil {
		t.Errorf("%v has still stopped", h.disk.Runtime.Stops)
	}
}

func TestNoHarmlessCommitStaysHeldWhileBackendsFlap(t *testing.T) {
	t.Parallel()
	s := newSite(t, 15, 2, 100)
	var held int
	for number := range 200 {
		service, backend := s.random.IntN(4), s.random.IntN(backends)
		s.push(func(c *commit) {
			switch scheduler, path := []string{"rr", "wlc", "sed"}[s.random.IntN(3)], fmt.Sprint("/", number); s.random.IntN(4) {
			case 0:
				c.services[service] = map[int]uint32{backend: 1}
			case 1:
				c.services[service][backend] = 2
			default:
				c.changes[service] = func(s *render.Service) { s.Scheduler, s.Check = scheduler, &topology.Check{Type: "http", Path: path} }
			}
		})
		for step := range 2 + s.random.IntN(20) {
			for flapping := range backends {
				s.down[backendAddress(flapping)] = s.down[backendAddress(flapping)] != (s.random.IntN(5) == 0)
			}
			if step < len(s.hosts) {
				s.hosts[step].poll()
			}
			s.run(tick)
		}
		if s.hosts[0].engine.Snapshot().Held != nil {
			held++
		}
		clear(s.down)
		s.run(2 * time.Second)
		for _, h := range s.hosts {
			if h.expectProven(); h.engine.Snapshot().Counters.Reverts != 0 {
				t.Fatalf("commit %d was reverted", number)
			}
		}
	}
	t.Logf("%d of 200 were held while their new backends were down", held)
}
