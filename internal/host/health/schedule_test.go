package health

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// quietWatches are probed every 2 s without traffic, so they run on a fake clock.
func quietWatches(n int, c topology.Check, initial model.Health) []model.Watch {
	c.Type, c.Interval = "none", topology.Duration(2*time.Second)
	wanted := make([]model.Watch, n)
	for i := range wanted {
		wanted[i] = model.Watch{Target: targetOf(netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i+1)), c), Initial: initial}
	}
	return wanted
}

func probesDuring(m *Monitor, d time.Duration) uint64 {
	before := m.Counters().Probes
	time.Sleep(d)
	synctest.Wait()
	return m.Counters().Probes - before
}

func TestProbesStartSoonAndThenSpreadEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wanted := quietWatches(1000, topology.Check{}, model.Unknown)
		m := startMonitor(t, Options{}, wanted...)
		probesDuring(m, 200*time.Millisecond)
		if got := m.Counters().Probes; got != 1000 {
			t.Errorf("%d first probes within 200 ms, want 1000", got)
		}
		probesDuring(m, 4*time.Second)
		var total uint64
		for range 20 {
			m.watchOnly(wanted)
			got := probesDuring(m, 100*time.Millisecond)
			if got < 45 || got > 55 {
				t.Errorf("%d probes in a twentieth of the interval, want about 50", got)
			}
			total += got
		}
		if late := m.Counters().Late; total != 1000 || late != 0 {
			t.Errorf("%d probes in one interval, %d late; want 1000, none late", total, late)
		}
	})
}

func TestFirstProbesOfALargeSetFitInOneInterval(t *testing.T) {
	if got := firstDelay(49_999, 50_000, 2*time.Second); got < 1900*time.Millisecond || got >= 2*time.Second {
		t.Errorf("the last starts after %s, want just under the interval", got)
	}
}

func TestNextDue(t *testing.T) {
	const phase, interval = 30, 100
	for name, test := range map[string]struct{ started, ended, want time.Duration }{
		"on time":                  {130, 131, 230},
		"late":                     {170, 171, 230},
		"first, just before phase": {20, 21, 130},
		"longer than the interval": {130, 260, 260},
	} {
		if got := nextDue(test.started, test.ended, phase, interval); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestSlowTargetsLeaveRoomInALane(t *testing.T) {
	l := lane{limit: 8}
	for i := range 20 {
		l.add(&watched{slow: i < 10, due: time.Duration(i), share: &share{}})
	}
	for w := l.next(); w != nil; w = l.next() {
		l.start(w)
	}
	if l.slow.running != 6 || l.fast.running != 2 {
		t.Errorf("%d slow and %d prompt probes run, want 6 and 2", l.slow.running, l.fast.running)
	}
}

func TestRetryDelayHoldsOnlyWhileAHealthyTargetFails(t *testing.T) {
	for name, test := range map[string]struct {
		initial model.Health
		expect  string
		want    uint64
	}{
		"falling": {model.Up, "(", 4},
		"down":    {model.Down, "(", 1},
		"up":      {model.Up, "", 1},
		"rising":  {model.Down, "", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := topology.Check{Expect: test.expect, Rise: 4, Fall: 4, RetryDelay: topology.Duration(100 * time.Millisecond)}
			m := startMonitor(t, Options{}, quietWatches(1, c, test.initial)...)
			probesDuring(m, 300*time.Millisecond)
			if later := probesDuring(m, 700*time.Millisecond); m.Counters().Probes != test.want || later != 0 {
				t.Errorf("%s: %d probes in half an interval, %d after 300 ms; want %d and 0", name, m.Counters().Probes, later, test.want)
			}
		})
	}
}
