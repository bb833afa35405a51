package engine_test

import (
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

func (h *host) plant(service int) {
	h.kernel[frontendOf(service)] = render.VirtualService{
		Frontend: frontendOf(service), Destinations: []render.Destination{{Address: netip.AddrPortFrom(backendAddress(9), 80), Weight: 9}},
	}
}

func TestForeignServiceOutlivesCommitsAndCleanup(t *testing.T) {
	h := oneHost(t)
	h.plant(7)
	h.site.run(settleTime)
	h.commit(func(c *commit) { delete(c.services, 0) })
	h.expect(0, "absent")
	h.order(model.Request{Command: model.CleanupCommand})
	h.site.run(settleTime)
	if h.expect(7, "9=9"); len(h.kernel) != 1 {
		t.Errorf("the cleanup left %v", h.kernel)
	}
}

func TestCleanupLeavesWhatKeepalivedServes(t *testing.T) {
	h := oneHost(t)
	h.step(model.Order{Request: model.Request{Command: model.CleanupCommand}, Keep: model.Keep{Frontends: []render.Frontend{frontendOf(1)}}})
	h.site.run(settleTime)
	h.expect(0, "absent")
	h.expect(1, "1=1 2=1")
}

func TestRemovedServiceIsNoLongerOwned(t *testing.T) {
	h := oneHost(t)
	h.commit(func(c *commit) { delete(c.services, 0) })
	h.plant(0)
	h.site.run(settleTime)
	h.restart()
	h.site.run(settleTime)
	h.expect(0, "9=9")
}

func TestPlannedServiceIsAdoptedAndThenOwned(t *testing.T) {
	h := oneHost(t)
	h.plant(7)
	h.commit(func(c *commit) { c.services[7] = map[int]uint32{1: 1} })
	h.site.run(settleTime)
	h.expect(7, "1=1")
	h.commit(func(c *commit) { delete(c.services, 7) })
	h.expect(7, "absent")
}

func TestFailedDeletionIsFinishedAfterACrash(t *testing.T) {
	h := oneHost(t)
	h.finishSlowWork()
	h.push(func(c *commit) { delete(c.services, 0) })
	h.poll()
	// The commit is saved, and the agent dies before it hears of that.
	h.write(h.slow[len(h.slow)-1].(model.Save), allFiles)
	h.crash()
	h.expect(0, "0=1 1=1")
	h.start()
	h.expect(0, "absent")
}

func TestNothingIsDeletedWithoutAPlan(t *testing.T) {
	h := oneHost(t)
	h.crash()
	h.disk.Applied = &model.Applied{}
	h.start()
	h.commit(func(c *commit) { c.isInvalid = true })
	h.site.run(settleTime)
	h.expect(0, "0=1 1=1")
	// What the host owns stands in for the lost plan.
	h.commit(func(c *commit) { clear(c.services) })
	h.expectHeld(model.ByGuard)
	h.expect(0, "0=1 1=1")
}
