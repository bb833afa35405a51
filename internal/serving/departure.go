package serving

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// udpPatience ends the drain of a UDP flow, which never ends by itself while
	// its client keeps sending.
	udpPatience = 10 * time.Second
	// QuietPeriod shows that the connections which IPVS calls inactive are over.
	// Some are only half closed, and the counters trail by up to two seconds.
	QuietPeriod = 3 * time.Second
	// reroutePause lets the kernel end the flows of a deleted destination before it returns.
	reroutePause = 100 * time.Millisecond
)

// A Departure is a destination at weight 0 whose connections are watched.
type Departure struct {
	Frontend render.Frontend `json:"frontend"`
	Address  netip.AddrPort  `json:"address"`
	Since    time.Time       `json:"since"`
	// Removed says that the plan no longer has it. Otherwise it only has to
	// lose its UDP flows, which takes deleting it.
	Removed bool `json:"removed,omitzero"`
	// Rerouted says that its method has changed. It is then out of the table only until the deadline.
	Rerouted bool      `json:"rerouted,omitzero"`
	Deadline time.Time `json:"deadline"`
	// Done keeps it out of the table.
	Done bool `json:"done,omitzero"`

	// Load is the latest reading.
	Load kernel.Load `json:"-"`
	// idle is set once a destination that stays in the plan has no flows.
	idle       bool
	packets    uint64
	quietSince time.Time
}

type place struct {
	frontend render.Frontend
	address  netip.AddrPort
}

func mayCarryUDP(frontend render.Frontend) bool {
	return frontend.Protocol == topology.UDP || frontend.Mark != 0
}

// withDepartures adds the destinations that are leaving, and counts them. It
// takes out those that had to be deleted to end their flows.
func (d *decision) withDepartures(service *render.Service, planned, current []render.Destination) (destinations []render.Destination, leaving int) {
	sameAddress := func(a, b render.Destination) bool { return a.Address == b.Address }
	if !slices.EqualFunc(planned, current, sameAddress) {
		wanted := addressesOf(planned)
		for _, destination := range current {
			if !wanted[destination.Address] && d.stillLeaving(service, destination.Address) {
				destination.Weight = 0
				destinations = append(destinations, destination)
			}
		}
	}
	leaving = len(destinations)
	if service.Frontend.Protocol == topology.UDP {
		planned = slices.DeleteFunc(planned, func(destination render.Destination) bool {
			return destination.Weight > 0 && d.isRerouted(service, destination, current)
		})
	}
	if mayCarryUDP(service.Frontend) {
		planned = slices.DeleteFunc(planned, func(destination render.Destination) bool {
			return destination.Weight == 0 && d.isEvicted(service, destination.Address)
		})
	}
	if leaving == 0 {
		return planned, 0
	}
	destinations = append(destinations, planned...)
	slices.SortFunc(destinations, byAddress)
	return destinations, leaving
}

func (d *decision) departure(service *render.Service, address netip.AddrPort, removed bool, patience time.Duration) *Departure {
	departure := d.departures[place{service.Frontend, address}]
	if departure == nil || departure.Removed != removed || departure.Rerouted {
		departure = &Departure{Frontend: service.Frontend, Address: address, Since: d.Now, Removed: removed}
	}
	// Following the plan lets a commit shorten a drain that is under way.
	departure.Deadline = departure.Since.Add(patience)
	d.next.Departures = append(d.next.Departures, departure)
	return departure
}

func (d *decision) stillLeaving(service *render.Service, address netip.AddrPort) bool {
	patience := time.Duration(service.DrainTimeout)
	if service.Frontend.Protocol == topology.UDP {
		patience = min(patience, udpPatience)
	}
	departure := d.departure(service, address, true, patience)
	departure.Done = departure.Done || !d.Now.Before(departure.Deadline)
	return !departure.Done
}

func (d *decision) isEvicted(service *render.Service, address netip.AddrPort) bool {
	var patience time.Duration
	for i := range service.Backends {
		// Only a backend that is alive has replies worth waiting for.
		if backend := &service.Backends[i]; backend.Destination() == address && d.Health(backend) != health.Down {
			patience = min(time.Duration(service.DrainTimeout), udpPatience)
		}
	}
	return d.departure(service, address, false, patience).Done
}

// A flow keeps the method that it began with. So if a destination has flows when
// its method changes, it is deleted for a moment, or a steady client would never follow.
func (d *decision) isRerouted(service *render.Service, planned render.Destination, current []render.Destination) bool {
	departure := d.departures[place{service.Frontend, planned.Address}]
	if at, exists := slices.BinarySearchFunc(current, planned, byAddress); exists && current[at].Method != planned.Method {
		departure = &Departure{Frontend: service.Frontend, Address: planned.Address, Since: d.Now, Rerouted: true}
	}
	if departure == nil || !departure.Rerouted || departure.idle || departure.isBack(d.Now) {
		return false
	}
	d.next.Departures = append(d.next.Departures, departure)
	return departure.Done
}

func (d *Departure) isBack(now time.Time) bool {
	return d.Rerouted && d.Done && !now.Before(d.Deadline)
}

// Due reports whether a destination is waiting to return to the table.
func (m *Memory) Due(now time.Time) bool {
	return slices.ContainsFunc(m.Departures, func(d *Departure) bool { return d.isBack(now) })
}

// Watched lists the services whose traffic Observe needs.
func (m *Memory) Watched() []render.Frontend {
	var frontends []render.Frontend
	for _, departure := range m.Departures {
		if !departure.Done && !departure.idle {
			frontends = append(frontends, departure.Frontend)
		}
	}
	return slices.Compact(frontends)
}

// Observe takes the traffic of the watched services, read after the last table
// was applied. It reports whether the next table will differ.
func (m *Memory) Observe(now time.Time, traffic []kernel.ServiceStats) (changed bool) {
	readings := map[place]kernel.DestinationStats{}
	for _, service := range traffic {
		for _, destination := range service.Destinations {
			readings[place{service.Frontend, destination.Address}] = destination
		}
	}
	for _, departure := range m.Departures {
		if !departure.Done && !departure.idle {
			departure.observe(now, readings[place{departure.Frontend, departure.Address}])
			changed = changed || departure.Done
		}
	}
	return changed
}

func (d *Departure) observe(now time.Time, reading kernel.DestinationStats) {
	d.Load = reading.Load
	if packets := reading.PacketsIn + reading.PacketsOut; packets != d.packets || d.quietSince.IsZero() {
		d.packets, d.quietSince = packets, now
	}
	unused, overdue := reading.Active+reading.Inactive == 0, !now.Before(d.Deadline)
	if d.Rerouted {
		d.idle, d.Done, d.Deadline = unused, !unused, now.Add(reroutePause)
		return
	}
	if !d.Removed {
		d.idle, d.Done = unused, !unused && overdue && reading.Active == 0
		return
	}
	quiet := now.Sub(d.quietSince) >= QuietPeriod
	onlyUDP := mayCarryUDP(d.Frontend) && now.Sub(d.Since) >= udpPatience
	d.Done = unused || overdue || (reading.Active == 0 && (quiet || onlyUDP))
}

// RemovedSince reports whether a removed destination has begun a drain since then,
// which is still going on.
func (m *Memory) RemovedSince(then time.Time) bool {
	return slices.ContainsFunc(m.Departures, func(d *Departure) bool { return d.Removed && !d.Done && !d.Since.Before(then) })
}

// Settling reports whether a departure is about to end without waiting for any client.
func (m *Memory) Settling() bool {
	return slices.ContainsFunc(m.Departures, func(d *Departure) bool { return !d.idle && (d.Rerouted || (!d.Done && d.Load.Active == 0)) })
}

// Clone returns a copy that later calls leave alone.
func (m *Memory) Clone() Memory {
	clone := Memory{Quorums: m.Quorums}
	for _, departure := range m.Departures {
		copied := *departure
		clone.Departures = append(clone.Departures, &copied)
	}
	return clone
}
