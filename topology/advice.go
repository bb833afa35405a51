package topology

import (
	"slices"

	"github.com/vipsmith/vipsmith/internal/prose"
)

// Advice tells the author what a valid topology will not do. It is of no use to an agent.
func (t *Topology) Advice() Diagnostics {
	var found Diagnostics
	for _, pool := range t.Pools {
		adviseOnFailover(&found, pool)
	}
	for _, service := range t.Services {
		adviseOnLimits(&found, service)
		adviseOnSourceHashing(&found, service)
	}
	return found
}

// adviseOnFailover names, once for each cause, the first service whose connections end with their gateway.
func adviseOnFailover(found *Diagnostics, pool *Pool) {
	var masqueraded, crossing, unsynced []*Service
	lacksSync := func(g *Gateway) bool { return g.SyncInterface == "" }
	for _, service := range pool.Services {
		switch {
		case !service.Balances() || len(service.Gateways) < 2:
		case service.SNAT:
			masqueraded = append(masqueraded, service)
		case service.hashesDirectly():
		case service.CrossFamily:
			crossing = append(crossing, service)
		case slices.ContainsFunc(service.Gateways, lacksSync):
			unsynced = append(unsynced, service)
		}
	}
	if len(masqueraded) > 0 {
		found.Informf(masqueraded[0].Source.At("snat"), "pool %q: the connections of %s do not survive a failover: snat ties them to one gateway, even with a syncInterface",
			pool.Name, firstOf(masqueraded))
	}
	if len(crossing) > 0 {
		found.Informf(crossing[0].Source.Field("tunnel").At("crossFamily"), "pool %q: connections do not survive a failover: the kernel syncs none beside the crossFamily backends of %s",
			pool.Name, firstOf(crossing))
	}
	if len(unsynced) > 0 {
		gateway := unsynced[0].Gateways[slices.IndexFunc(unsynced[0].Gateways, lacksSync)]
		found.Informf(gateway.Source.Position, "pool %q: the connections of %s do not survive a failover: gateway %q has no syncInterface",
			pool.Name, firstOf(unsynced), gateway.Name).
			Fix("to keep them, set the syncInterface of cluster %q to a private link between its gateways", pool.Cluster)
	}
}

func firstOf(services []*Service) string {
	if len(services) == 1 {
		return services[0].String()
	}
	return services[0].String() + " and " + prose.Count(len(services)-1, "other")
}

// hashesDirectly reports whether another gateway finds each flow's backend by itself.
func (s *Service) hashesDirectly() bool {
	return (s.Scheduler == "mh" || s.Scheduler == "sh") && s.Method != MethodNAT
}

func adviseOnLimits(found *Diagnostics, service *Service) {
	limited := slices.IndexFunc(service.Backends, func(b Backend) bool { return b.MaxConnections > 0 })
	if limited >= 0 {
		found.Informf(service.Backends[limited].Source.At("maxConnections"),
			"%s: maxConnections counts closed connections too: TCP for 2 minutes, UDP for 5", service).
			Fix("allow for all that a backend gets in that time, or limit open connections on the backend itself")
	}
}

func adviseOnSourceHashing(found *Diagnostics, service *Service) {
	heavy := slices.IndexFunc(service.Backends, func(b Backend) bool { return b.Weight > 1 })
	if service.Scheduler == "sh" && heavy >= 0 && len(service.Backends) > 2 {
		found.Informf(service.Source.At("scheduler"), `%s: with scheduler "sh" and weights above 1, a backend that fails or is drained moves the other backends' clients too`, service).
			Fix(`use scheduler "mh", or give every backend weight 1`)
	}
}
