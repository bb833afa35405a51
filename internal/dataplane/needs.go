package dataplane

import (
	"slices"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// A need is something that a service asks of the host as a whole. Some are for a family or a link.
type need struct {
	kind needKind
	of   string
}

type needKind uint8

const (
	balancing needKind = iota
	persistence
	sourceNAT
	// hashing says that another gateway would send a flow to the same backend.
	hashing
	crossFamily
	natInFamily
	backendOnLink
	nat4OnLink
	// directBackend says that this host is a backend by direct routing, and directPeer names another of that service.
	directBackend
	directPeer
)

// needs counts the services that have each need.
type needs map[need]int

func needsOf(links *Links, plan *render.HostPlan) needs {
	n := needs{}
	for _, service := range plan.Services {
		n.add(links, service, 1)
	}
	return n
}

func (n needs) has(kind needKind, of string) bool { return n[need{kind, of}] > 0 }

// add counts a service, which may be nil, or with times -1 takes it out. It reports whether a need came or went.
func (n needs) add(links *Links, service *render.Service, times int) (changed bool) {
	if service == nil {
		return false
	}
	own := []need{{kind: balancing}}
	note := func(holds bool, kind needKind, of string) {
		if holds && !slices.Contains(own, need{kind, of}) {
			own = append(own, need{kind, of})
		}
	}
	note(service.Persistence != render.Persistence{}, persistence, "")
	hashes := service.Scheduler == "mh" || service.Scheduler == "sh" || service.Scheduler == "dh"
	for i := range service.Backends {
		ip, translated := service.Backends[i].Destination().Addr(), service.Backends[i].Method == topology.MethodNAT
		note(hashes && (!translated || !service.SNAT), hashing, "")
		note(translated && service.SNAT, sourceNAT, "")
		note(translated, natInFamily, string(service.Frontend.Family))
		note(topology.FamilyOf(ip) != service.Frontend.Family, crossFamily, "")
		for _, link := range links.subnets.lookup(ip) {
			note(true, backendOnLink, link)
			note(translated && ip.Is4() && !ip.IsLoopback(), nat4OnLink, link)
		}
	}
	others, isBackend := links.directPeers(service)
	note(isBackend, directBackend, "")
	for _, ip := range others {
		note(true, directPeer, ip.String())
	}
	for _, need := range own {
		changed = changed || n[need] == 0 || n[need]+times == 0
		n[need] += times
	}
	return changed
}
