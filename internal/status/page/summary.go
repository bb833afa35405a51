package page

import (
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

// summary is the whole host in figures, whatever the filter.
type summary struct {
	Applied *commit   `json:"applied"`
	Sources []text    `json:"sources"`
	Polled  time.Time `json:"polled,omitzero"`

	Services []share `json:"services"`
	Backends []share `json:"backends"`
	Serving  int     `json:"serving"`
	Routers  []share `json:"routers"`
	Masters  int     `json:"masters"`

	// Traffic leaves foreign services out. It is nil without a reading.
	Traffic      *traffic  `json:"traffic"`
	TrafficTime  time.Time `json:"trafficTime,omitzero"`
	TrafficError text      `json:"trafficError,omitzero"`
}

func summaryOf(s *snapshot, reading *reading) summary {
	sum := summary{Sources: firstFew(s.Sources)}
	if s.Applied != nil {
		sum.Applied = commitOf(*s.Applied)
	}
	if s.LastAttempt != nil {
		sum.Polled = s.LastAttempt.Time
	}
	var services, backends, routers tally
	var total traffic
	for _, service := range s.services {
		services[service.state.Tone]++
		sum.Serving += service.serving
		for tone, count := range service.backends {
			backends[tone] += count
		}
		if traffic := reading.ofService(service.Frontend); traffic != nil {
			total.add(traffic)
		}
	}
	for _, router := range s.routers {
		routers[router.state.Tone]++
		if router.Role == model.Master {
			sum.Masters++
		}
	}
	sum.Services, sum.Backends, sum.Routers = services.shares(), backends.shares(), routers.shares()
	if reading.err != nil {
		sum.TrafficError = text(reading.err.Error())
	} else if reading.services != nil {
		sum.Traffic, sum.TrafficTime = &total, reading.time
	}
	return sum
}
