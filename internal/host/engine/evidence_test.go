package engine_test

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// What the fake world lacks.
const (
	typo, missingLink = "/helthz", "eht0"
	closedPort        = 8008
)

func (h *host) survey(survey model.Survey) model.Surveyed {
	result := model.Surveyed{ID: survey.ID, Lacks: map[model.Need]string{}}
	for _, need := range survey.Needs {
		if need.Name == missingLink {
			result.Lacks[need] = "there is no " + missingLink
		}
	}
	return result
}

// probeTable knows no backend that is set up for direct routing.
func (h *host) probeTable(round model.ProbeTable) model.TableProbed {
	result := model.TableProbed{ID: round.ID}
	for _, probe := range round.Probes {
		reading := model.Reading{Asked: probe.Count, Failure: "no answer", Flows: maps.Clone(h.clients[probe.Frontend])}
		serving := h.servingOf(probe.Frontend)
		open := map[netip.AddrPort]int{}
		load := func(d render.Destination) int { return open[d.Address] + h.unanswered[d.Address] }
		for i := 0; i < probe.Count && len(serving) > 0; i++ {
			d := slices.MinFunc(serving, func(a, b render.Destination) int { return load(a) - load(b) })
			isAnswered := h.isAnswering(d)
			if isAnswered {
				reading.Answered++
			}
			if isAnswered || h.unanswered == nil {
				open[d.Address]++
			} else {
				h.unanswered[d.Address]++
			}
		}
		reading.IsOutage = slices.ContainsFunc(probe.Destinations, func(d render.Destination) bool { return h.down[d.Address.Addr()] || h.isCut })
		result.Readings = append(result.Readings, reading)
	}
	return result
}

func (h *host) servingOf(frontend render.Frontend) []render.Destination {
	return slices.DeleteFunc(slices.Clone(h.kernel[frontend].Destinations), func(d render.Destination) bool { return d.Weight == 0 })
}

func (h *host) isAnswering(d render.Destination) bool {
	ip := d.Address.Addr()
	return !h.down[ip] && !h.isCut && !h.unreachable[ip] && d.Method == topology.MethodNAT && d.Address.Port() != closedPort
}

// serves reports whether every client of a service would be answered.
func (h *host) serves() bool {
	serving := h.servingOf(frontendOf(0))
	return len(serving) > 0 && !slices.ContainsFunc(serving, func(d render.Destination) bool { return !h.isAnswering(d) })
}
