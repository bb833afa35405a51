// Package serving decides what a host's IPVS table should hold right now: its
// plan, less the backends that are unhealthy or drained, plus the removed ones
// whose connections have yet to end. It does no I/O and reads no clock.
package serving

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/render"
)

// Input is everything that the table depends on.
type Input struct {
	Now  time.Time
	Plan *render.HostPlan
	// Current is what the kernel holds.
	Current render.Table
	// Health is Up for a backend with no check.
	Health func(*render.Backend) health.State
	Drains []Drain
	// Incomplete says that a service has backends which are not known yet.
	Incomplete func(*render.Service) bool
}

func (in Input) isDrained(service *render.Service, backend *render.Backend) bool {
	return slices.ContainsFunc(in.Drains, func(d Drain) bool { return d.Covers(service, backend) })
}

func (in Input) weightIn(service *render.Service) func(*render.Backend) uint32 {
	return func(backend *render.Backend) uint32 {
		if in.Health(backend) != health.Up || in.isDrained(service, backend) {
			return 0
		}
		return backend.Weight
	}
}

// Memory is what one decision leaves for the next. It is meant to be saved.
type Memory struct {
	Departures []*Departure `json:"departures,omitempty"`
	Quorums    []Quorum     `json:"quorums,omitempty"`
}

// Quorum is the standing of a service that has hysteresis, or is below its quorum.
type Quorum struct {
	Frontend render.Frontend `json:"frontend"`
	Reached  bool            `json:"reached"`
}

// decision is one call of Table.
type decision struct {
	Input
	departures map[place]*Departure
	quorums    map[render.Frontend]bool
	next       Memory
}

// Table returns the table to apply, and updates the memory.
func (m *Memory) Table(in Input) render.Table {
	d := decision{Input: in, departures: map[place]*Departure{}, quorums: map[render.Frontend]bool{}}
	for _, departure := range m.Departures {
		d.departures[place{departure.Frontend, departure.Address}] = departure
	}
	for _, quorum := range m.Quorums {
		d.quorums[quorum.Frontend] = quorum.Reached
	}
	current := make(map[render.Frontend][]render.Destination, len(in.Current))
	for _, service := range in.Current {
		current[service.Frontend] = service.Destinations
	}
	table := make(render.Table, 0, len(in.Plan.Services))
	for i := range in.Plan.Services {
		service := &in.Plan.Services[i]
		if virtual, exists := d.service(service, current[service.Frontend]); exists {
			table = append(table, virtual)
		}
	}
	*m = d.next
	return table
}

func (d *decision) service(service *render.Service, current []render.Destination) (render.VirtualService, bool) {
	undecided, anyUp := d.Incomplete != nil && d.Incomplete(service), false
	for i := range service.Backends {
		state := d.Health(&service.Backends[i])
		undecided, anyUp = undecided || state == health.Unknown, anyUp || state == health.Up
	}
	weightOf := d.weightIn(service)
	hasQuorum := d.hasQuorum(service, service.Weight(weightOf), undecided)

	var destinations []render.Destination
	var leaving int
	if undecided && !hasQuorum && len(current) > 0 {
		// A commit may swap every backend. The old ones serve until the new ones have answered.
		destinations, leaving = d.untilAnswered(service, current), len(current)
	} else {
		destinations, leaving = d.withDepartures(service, service.Destinations(weightOf, hasQuorum), current)
	}
	if service.RemoveIfEmpty && leaving == 0 && (!anyUp || len(destinations) == 0) {
		return render.VirtualService{}, false
	}
	virtual := render.VirtualService{Frontend: service.Frontend, Scheduling: service.Scheduling, Destinations: destinations}
	// This must outlast the last such destination, since edits come before deletions.
	if hasIdle(destinations) || hasIdle(current) {
		avoidIdle(&virtual)
	}
	return virtual, true
}

// untilAnswered adds a service's new destinations, and lowers only those whose
// backends are down or drained by an operator.
func (d *decision) untilAnswered(service *render.Service, current []render.Destination) []render.Destination {
	unfit := map[netip.AddrPort]bool{}
	for i := range service.Backends {
		if backend := &service.Backends[i]; d.Health(backend) == health.Down || d.isDrained(service, backend) {
			unfit[backend.Destination()] = true
		}
	}
	planned, weights := service.Destinations(d.weightIn(service), true), map[netip.AddrPort]uint32{}
	for _, destination := range planned {
		weights[destination.Address] = destination.Weight
	}
	// Where fallbacks may have to serve, nothing is raised before that is known.
	mayRaise := !slices.ContainsFunc(service.Backends, func(b render.Backend) bool { return b.Fallback })
	destinations := slices.Clone(current)
	for i := range destinations {
		address := destinations[i].Address
		if weight := weights[address]; (weight < destinations[i].Weight && unfit[address]) || (weight > destinations[i].Weight && mayRaise) {
			destinations[i].Weight = weights[address]
		}
		// A drain that is under way keeps its deadline.
		if departure := d.departures[place{service.Frontend, address}]; departure != nil && destinations[i].Weight == 0 {
			d.next.Departures = append(d.next.Departures, departure)
		}
	}
	present := addressesOf(current)
	for _, destination := range planned {
		if !mayRaise {
			destination.Weight = 0
		}
		if !present[destination.Address] {
			destinations = append(destinations, destination)
		}
	}
	slices.SortFunc(destinations, byAddress)
	return destinations
}

func byAddress(a, b render.Destination) int { return a.Address.Compare(b.Address) }

func addressesOf(destinations []render.Destination) map[netip.AddrPort]bool {
	addresses := make(map[netip.AddrPort]bool, len(destinations))
	for _, destination := range destinations {
		addresses[destination.Address] = true
	}
	return addresses
}

// hasQuorum applies the hysteresis as keepalived does: a quorum is lost below
// quorum-hysteresis, and regained at quorum+hysteresis.
func (d *decision) hasQuorum(service *render.Service, weight uint64, undecided bool) bool {
	quorum, margin := uint64(service.Quorum), uint64(service.Hysteresis)
	had, known := d.quorums[service.Frontend]
	reached := weight >= quorum
	if known && had {
		reached = weight+margin >= quorum
	} else if known {
		reached = weight >= quorum+margin
	}
	if (known || !undecided) && (margin > 0 || !reached) {
		d.next.Quorums = append(d.next.Quorums, Quorum{service.Frontend, reached})
	}
	return reached
}
