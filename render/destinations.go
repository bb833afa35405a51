package render

import (
	"cmp"
	"math"

	"github.com/vipsmith/vipsmith/topology"
)

// Table returns the host's IPVS table with every backend healthy and none draining.
func (p *HostPlan) Table() Table {
	table := make(Table, 0, len(p.Services))
	for _, service := range p.Services {
		weightOf := func(b *Backend) uint32 { return b.Weight }
		destinations := service.Destinations(weightOf, service.Weight(weightOf) >= uint64(service.Quorum))
		if len(destinations) > 0 || !service.RemoveIfEmpty {
			table = append(table, VirtualService{service.Frontend, service.Scheduling, destinations})
		}
	}
	return table
}

// Weight sums what weightOf gives the backends that are not fallbacks. That is
// the figure which the quorum is compared with.
func (s *Service) Weight(weightOf func(*Backend) uint32) uint64 {
	var total uint64
	for i := range s.Backends {
		if backend := &s.Backends[i]; !backend.Fallback {
			total += uint64(weightOf(backend))
		}
	}
	return total
}

// Destinations merges the backends that end at one address, each with the
// weight that weightOf gives it. Without a quorum, the fallbacks take over if
// any of them can, and the others stay at weight 0 for their open connections.
func (s *Service) Destinations(weightOf func(*Backend) uint32, hasQuorum bool) []Destination {
	fallingBack := false
	for i := range s.Backends {
		fallingBack = fallingBack || (!hasQuorum && s.Backends[i].Fallback && weightOf(&s.Backends[i]) > 0)
	}
	destinations := make([]Destination, 0, len(s.Backends))
	for i := range s.Backends {
		backend := &s.Backends[i]
		if backend.Fallback && !fallingBack {
			continue
		}
		next := Destination{
			Address: backend.Destination(), Method: backend.Method,
			MaxConnections: backend.MaxConnections, MinConnections: backend.MinConnections,
		}
		if backend.Fallback == fallingBack {
			next.Weight = weightOf(backend)
		}
		if next.Method == topology.MethodTunnel {
			next.Tunnel = s.Tunnel
		}
		if last := len(destinations) - 1; last >= 0 && destinations[last].Address == next.Address {
			destinations[last].absorb(next)
		} else {
			destinations = append(destinations, next)
		}
	}
	return destinations
}

// absorb adds another backend's capacity. One that has no limit lifts the limit.
func (d *Destination) absorb(other Destination) {
	d.Weight += other.Weight
	if d.MaxConnections == 0 || other.MaxConnections == 0 {
		d.MaxConnections, d.MinConnections = 0, 0
		return
	}
	if d.MinConnections > 0 || other.MinConnections > 0 {
		d.MinConnections = min(d.lowerLimit()+other.lowerLimit(), math.MaxInt32)
	}
	d.MaxConnections = min(d.MaxConnections+other.MaxConnections, math.MaxInt32)
}

// lowerLimit is by the kernel's default three quarters of the upper one.
func (d *Destination) lowerLimit() uint32 {
	return cmp.Or(d.MinConnections, uint32(uint64(d.MaxConnections)*3/4))
}
