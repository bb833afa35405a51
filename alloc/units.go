package alloc

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/topology"
)

// unit is the services of one pool and family that share a VRID, through a
// group or a shared VIP.
type unit struct {
	pool   *topology.Pool
	family topology.Family
	// members are sorted by name. Owners are those that have no vipFrom.
	members, owners []*topology.Service
	groups          []string
	syncGroup       string
	// pinner is the first member that pins the VRID, if any does.
	pinner *topology.Service

	record *record
	// failed is set once an error explains why the unit has no record.
	failed bool
}

func (u *unit) group() string {
	if len(u.groups) == 0 {
		return ""
	}
	return u.groups[0]
}

func (u *unit) String() string {
	if u.group() != "" {
		return fmt.Sprintf("group %q", u.group())
	}
	return u.owners[0].String()
}

func (s *solver) formUnits() []*unit {
	var units []*unit
	for _, pool := range s.topology.Pools {
		if pool.Announce != topology.AnnounceVRRP {
			continue
		}
		for _, family := range []topology.Family{topology.IPv4, topology.IPv6} {
			for _, members := range s.connectedServices(pool, family) {
				units = append(units, s.newUnit(pool, family, members))
			}
		}
	}
	return units
}

func (s *solver) connectedServices(pool *topology.Pool, family topology.Family) [][]*topology.Service {
	services := slices.DeleteFunc(slices.Clone(pool.Services), func(service *topology.Service) bool {
		return !slices.Contains(service.Families, family)
	})
	sets := newDisjointSets(len(services))
	type link struct {
		group, service string
		address        netip.Addr
	}
	first := map[link]int{}
	join := func(i int, through link) {
		if other, known := first[through]; known {
			sets.join(i, other)
		} else {
			first[through] = i
		}
	}
	for i, service := range services {
		join(i, link{service: service.Name})
		if service.VIPFrom != nil {
			join(i, link{service: service.VIPFrom.Name})
		}
		if service.Group != "" {
			join(i, link{group: service.Group})
		}
		for _, address := range ofFamilies(slices.Concat(service.Pins, s.result.holdings[placementOf(service)].vips), family) {
			join(i, link{address: address})
		}
	}
	connected := make([][]*topology.Service, len(services))
	for i, service := range services {
		connected[sets.find(i)] = append(connected[sets.find(i)], service)
	}
	return slices.DeleteFunc(connected, func(members []*topology.Service) bool { return !slices.ContainsFunc(members, ownsVIPs) })
}

// disjointSets is a union-find whose representatives are the lowest members.
type disjointSets []int

func newDisjointSets(size int) disjointSets {
	sets := make(disjointSets, size)
	for i := range sets {
		sets[i] = i
	}
	return sets
}

func (d disjointSets) find(i int) int {
	for d[i] != i {
		d[i], i = d[d[i]], d[d[i]]
	}
	return i
}

func (d disjointSets) join(a, b int) {
	a, b = d.find(a), d.find(b)
	d[max(a, b)] = min(a, b)
}

func (s *solver) newUnit(pool *topology.Pool, family topology.Family, members []*topology.Service) *unit {
	u := &unit{pool: pool, family: family, members: members}
	var synced *topology.Service
	for _, member := range members {
		if ownsVIPs(member) {
			u.owners = append(u.owners, member)
		}
		if member.Group != "" {
			u.groups = append(u.groups, member.Group)
		}
		if !slices.Equal(member.Gateways, members[0].Gateways) {
			s.reportDisagreement(member, members[0], "gatewaySelector", "select different gateways")
		}
		switch {
		case member.VRID == 0:
		case u.pinner == nil:
			u.pinner = member
		case member.VRID != u.pinner.VRID:
			s.reportDisagreement(member, u.pinner, "vrid", fmt.Sprintf("pin %d and %d", member.VRID, u.pinner.VRID))
		}
		switch {
		case member.SyncGroup == "":
		case synced == nil:
			synced, u.syncGroup = member, member.SyncGroup
		case member.SyncGroup != u.syncGroup:
			s.reportDisagreement(member, synced, "syncGroup", "are in different sync groups")
		}
	}
	u.groups = sortedSet(u.groups)
	return u
}

func (s *solver) reportDisagreement(service, other *topology.Service, field, difference string) {
	s.found.Errorf(service.Source.At(field, "group", "vipFrom", "vip"), "%s and %s share a VRID in pool %q, but %s", service, other, service.Pool.Name, difference).
		Note(other.Source.At(field, "group", "vipFrom", "vip"), "%s is defined here", other).
		Fix("services that share a group or a VIP share a VRID: give them the same %s, or separate them", field)
}
