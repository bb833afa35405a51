package page

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

func TestSlowCountersHoldNothingUpAndAreReadRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 3 * time.Second
		agent := &standIn{report: usualHost()}
		agent.traffic = func() ([]model.ServiceStats, error) {
			time.Sleep(cost)
			return steadyTraffic(agent.current()), nil
		}
		handler, started := Handler(agent), time.Now()
		expectIn(t, get(handler, "/page/data").Body.String(), `"traffic":null`, "web-3")
		expect(t, "the wait for the first answer", time.Since(started), 0)

		var answer string
		for ; time.Since(started) < 100*time.Second; time.Sleep(250 * time.Millisecond) {
			answer = get(handler, "/page/data").Body.String()
		}
		expect(t, "readings in 100 s", agent.trafficReads.Load(), 2)
		expectIn(t, answer, `"rated":true`)
	})
}

func TestTheMeterKeepsNothingWhenNobodyLooks(t *testing.T) {
	for _, cost := range []time.Duration{0, forgetAfter + time.Second} {
		synctest.Test(t, func(t *testing.T) {
			agent := &standIn{traffic: func() ([]model.ServiceStats, error) {
				time.Sleep(cost)
				return nil, nil
			}}
			m := &meter{read: agent.Traffic, minPause: defaultPace.traffic}
			m.watch()
			synctest.Wait()
			expect(t, "a reading at once", m.latest() != nil, cost == 0)
			time.Sleep(maxMeterPause)
			expect(t, "a costly one, until the next is allowed", m.latest() != nil, cost > 0)
			time.Sleep(cost + forgetAfter)
			expect(t, "a reading later", m.latest() != nil, false)
			expect(t, "readings", agent.trafficReads.Load(), 1)
		})
	}
}

func TestAFailedReadingIsShownAndTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent := &standIn{report: usualHost(), traffic: func() ([]model.ServiceStats, error) { return nil, errors.New("no buffer space") }}
		handler := Handler(agent)
		settled := func() string {
			get(handler, "/page/data")
			synctest.Wait()
			return get(handler, "/page/data").Body.String()
		}
		expectIn(t, settled(), `"traffic":null,"trafficError":"no buffer space"`)
		agent.traffic = nil
		time.Sleep(defaultPace.traffic)
		expectIn(t, settled(), `"rated":false},"trafficTime"`)
	})
}

func TestRatesSurviveResetsAndNewDestinations(t *testing.T) {
	const frontend = "udp 192.0.2.153:53"
	first, second := netip.MustParseAddrPort("10.1.0.1:53"), netip.MustParseAddrPort("10.1.0.2:53")
	var latest *reading
	now := time.Now()
	read := func(connections uint64, addresses ...netip.AddrPort) {
		stats := model.ServiceStats{
			Frontend: frontendOf(frontend), Load: model.Load{Inactive: 7},
			Counters: model.Counters{Connections: connections, BytesIn: 10 * connections, BytesOut: 100 * connections},
		}
		for _, address := range addresses {
			stats.Destinations = append(stats.Destinations, model.DestinationStats{Address: address, Counters: stats.Counters, Load: stats.Load})
		}
		now = now.Add(4 * time.Second)
		next := &reading{time: now}
		next.record([]model.ServiceStats{stats}, latest)
		latest = next
	}
	unrated, rated := traffic{Open: 7}, traffic{7, 5, 50, 500, true}

	read(1<<56, second)
	expect(t, "the first reading", *latest.ofService(frontend), unrated)
	read(1<<56+20, second, first)
	expect(t, "the second", *latest.ofService(frontend), rated)
	expect(t, "a known destination", *latest.ofDestination(frontend, second), rated)
	expect(t, "a new one", *latest.ofDestination(frontend, first), unrated)
	read(3, first)
	expect(t, "after a reset", *latest.ofService(frontend), unrated)
	expect(t, "a destination that has gone", latest.ofDestination(frontend, second), nil)
	read(23, first)
	expect(t, "and after that", *latest.ofDestination(frontend, first), rated)
}

func TestTheTotalLeavesForeignServicesOut(t *testing.T) {
	r := &reading{}
	r.record([]model.ServiceStats{
		{Frontend: frontendOf(webFrontend), Load: model.Load{Active: 3, Inactive: 50}},
		{Frontend: frontendOf("tcp 203.0.113.1:80"), Load: model.Load{Active: 100}},
	}, nil)
	expect(t, "open connections", summaryOf(snapshotOf(usualHost()), r).Traffic.Open, 3)
}
