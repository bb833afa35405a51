package engine_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/host/state"
	"github.com/vipsmith/vipsmith/internal/model"
)

func oneHost(t *testing.T) *host {
	t.Parallel()
	return newSite(t, 1, 1, 50).hosts[0]
}

func (h *host) expect(service int, want string) {
	h.t.Helper()
	if got := h.weights(service); got != want {
		h.t.Errorf("service %d is %q, want %q", service, got, want)
	}
}

func (h *host) expectHeld(by string) {
	h.t.Helper()
	if held := cmp.Or(h.engine.Snapshot().Held, &model.Held{}); held.By != by {
		h.t.Errorf("the commit is held by %q (%s), want %q", held.By, held.Reason, by)
	}
}

func (h *host) commit(edit func(*commit)) {
	h.push(edit)
	h.poll()
	h.pause()
}

// pause is long enough for a save and a probe.
func (h *host) pause() { h.site.run(2 * tick) }

func TestHungDiskDelaysNoVerdictAndNoDrain(t *testing.T) {
	h := oneHost(t)
	h.diskHangs = true
	h.commit(func(c *commit) { c.services[3][3] = 7 })
	h.down[backendAddress(0)] = true
	h.probe()
	h.expect(0, "0=0 1=1")
	id := h.order(model.Request{Command: model.DrainCommand, Target: model.Drain{Address: backendAddress(2)}})
	h.expect(1, "1=1 2=0")

	h.site.run(settleTime)
	h.expect(3, "3=1 4=1")
	h.expectHeld(model.ByDisk)
	if answer := h.answers[id]; !strings.Contains(answer.Error, "will not survive a restart") {
		t.Errorf("the drain's answer is %+v", answer)
	}
	h.diskHangs = false
	h.pause()
	h.expect(3, "3=7 4=1")
	h.expectHeld("")
}

func TestVerdictIsWrittenWhileReadsFail(t *testing.T) {
	h := oneHost(t)
	h.readsFail = true
	h.site.run(settleTime)
	h.down[backendAddress(0)] = true
	h.probe()
	h.expect(0, "0=0 1=1")
}

func TestRollbackOnAFullDiskIsSavedLater(t *testing.T) {
	h := oneHost(t)
	h.commit(func(c *commit) { c.services[0][0] = 9 })
	h.diskFails = true
	id := h.order(model.Request{Command: model.RollbackCommand})
	h.pause()
	h.expect(0, "0=1 1=1")
	if !strings.Contains(h.answers[id].Error, errDisk.Error()) || h.engine.Snapshot().Unsaved == nil {
		t.Errorf("the answer is %+v, and the status says %q", h.answers[id], h.engine.Snapshot().Unsaved)
	}
	h.diskFails = false
	h.site.run(settleTime)
	h.crash()
	h.start()
	h.poll()
	h.pause()
	h.expect(0, "0=1 1=1")
	h.expectHeld(model.ByRollback)
}

func TestHoldEndsByTheClockThatShowsIt(t *testing.T) {
	h := oneHost(t)
	h.order(model.Request{Command: model.HoldCommand, For: time.Hour})
	h.commit(func(c *commit) { c.services[0][0] = 9 })
	h.expectHeld(model.ByHold)
	h.now = h.now.Add(2 * time.Hour)
	h.pause()
	h.expect(0, "0=9 1=1")
	if end := (model.Request{For: time.Hour}).End(time.Now()); strings.Contains(end.String(), "m=") {
		t.Errorf("%s has a monotonic reading, which a step of the clock leaves behind", end)
	}
}

func TestRemovalGuardHoldsUntilResume(t *testing.T) {
	h := oneHost(t)
	h.commit(func(c *commit) { clear(c.services) })
	h.expectHeld(model.ByGuard)
	h.expect(0, "0=1 1=1")
	h.order(model.Request{Command: model.ResumeCommand})
	h.pause()
	h.expect(0, "absent")
}

func TestVerdictCostsOneServiceAtAnySize(t *testing.T) {
	h := oneHost(t)
	h.commit(func(c *commit) {
		for service := 4; service < 500; service++ {
			c.services[service] = map[int]uint32{5: 1}
		}
	})
	h.site.run(settleTime)
	for key, p := range h.watches {
		if p.Address.Addr() == backendAddress(0) {
			effects := h.engine.Step(h.now, model.ChecksChanged{key: {State: model.Down, Answered: true}})
			if update, is := effects[0].(model.Update); !is || len(effects) != 1 || len(update.Services) != 1 || len(update.Operations) != 1 || update.Resync {
				t.Errorf("the effects are %+v", effects)
			}
			return
		}
	}
	t.Fatal("the backend is not checked")
}

func TestRollbackOnAHungDiskFailsAndHoldsUpNoAnswer(t *testing.T) {
	h := oneHost(t)
	h.commit(func(c *commit) { c.services[0][0] = 9 })
	h.diskHangs = true
	rollback, hold := h.order(model.Request{Command: model.RollbackCommand}), h.order(model.Request{Command: model.HoldCommand})
	h.site.run(settleTime)
	if !strings.Contains(h.answers[rollback].Error, "nothing was rolled back") || len(h.answers[hold].Messages) == 0 {
		t.Errorf("the answers are %+v", h.answers)
	}
	h.diskHangs = false
	h.pause()
	h.expect(0, "0=9 1=1")
}

func TestDrainSurvivesACrashDuringARename(t *testing.T) {
	h := oneHost(t)
	h.order(model.Request{Command: model.DrainCommand, Target: model.Drain{Service: "s0", Backend: "b0"}})
	h.finishSlowWork()
	plan := h.commits[0].planOf(0, 1)
	plan.Services[0].Name = "renamed"
	sealed := state.Seal(plan, nil)
	h.step(model.Polled{Candidate: &model.Candidate{Plan: sealed, Revision: model.Revision{Commit: "a", Commits: []string{"a"}, Plan: sealed.Hash}}})
	h.write(h.slow[len(h.slow)-1].(model.Save), allFiles)
	h.crash()
	h.start()
	h.pause()
	h.expect(0, "0=0 1=1")
}

func TestRollbackOutlastsAnUpgradeThatRendersAnotherPlan(t *testing.T) {
	h := oneHost(t)
	h.crash()
	h.disk.Orders = &model.Orders{Rollback: &model.Rollback{From: []model.Revision{{Commits: []string{""}, Plan: "the earlier release's"}}}}
	h.start()
	for weight, want := range []string{"0=1 1=1", "0=8 1=1"} {
		h.push(func(c *commit) { c.services[0][0] = uint32(7 + weight) })
		plan := state.Seal(h.commits[len(h.commits)-1].planOf(0, 1), nil)
		h.step(model.Polled{Candidate: &model.Candidate{Plan: plan, Revision: model.Revision{Commits: []string{""}, Digest: fmt.Sprint(weight), Plan: plan.Hash}}})
		h.pause()
		h.expect(0, want)
	}
}
