package topology

import "slices"

// MinFitPriority is the lowest that does not ask a peer to take over.
const MinFitPriority = 3

// UsesVRRP reports whether the service's VIPs belong to virtual routers.
func (s *Service) UsesVRRP() bool {
	return s.Pool != nil && s.Pool.Announce == AnnounceVRRP
}

// IsAnnounced reports whether the agent puts the service's VIPs on an interface.
func (s *Service) IsAnnounced() bool {
	return s.Pool != nil && s.Pool.Announce != AnnounceNone
}

func (r *resolver) warnOfUnusedVRRPFields(o object, placed []*Service) {
	for _, field := range []string{"interface", "track", "notify", "hooks", "hostRoutes", "hostRules"} {
		value := o.Field(field)
		if value != nil && (value.Text != "" || len(value.Children) > 0) && len(placed) > 0 && !slices.ContainsFunc(placed, (*Service).IsAnnounced) {
			r.found.Mistakef(o.At(field), "%s: %s has no effect, because no agent puts its VIPs on an interface", subjectOf(o), field).
				Fix(`delete it, or select a pool with announce: "vrrp" or "static"`)
		}
	}
	if len(placed) == 0 || slices.ContainsFunc(placed, (*Service).UsesVRRP) {
		return
	}
	for _, field := range []string{"vrid", "group", "syncGroup", "priorities", "unlisted"} {
		if o.has(field) {
			r.found.Warnf(o.At(field), "%s: %s has no effect, because the service is in no pool that uses VRRP", subjectOf(o), field).
				Fix(`delete it, or select a pool with announce: "vrrp"`)
		}
	}
}

// checkUnicastAddresses checks that the members of a unicast router can be reached.
func (r *resolver) checkUnicastAddresses(service *Service) bool {
	if !service.UsesVRRP() || !service.Pool.VRRP.Unicast {
		return true
	}
	reachable := true
	for _, family := range service.Families {
		for _, gateway := range service.Gateways {
			if !gateway.AddressOf(family).IsValid() {
				r.absent(gateway.Source.Position, "gateway %q needs an %s address for unicast VRRP in pool %q", gateway.Name, family, service.Pool.Name).
					Note(service.Pool.Source.Field("vrrp").At("unicast"), "unicast is set here").
					Fix("give the gateway an IPv4 address and an IPv6 address6, or use multicast")
				reachable = false
			}
		}
	}
	return reachable
}

// checkSyncGroups checks that the services of a sync group can fail over
// together: wherever two of them meet, they have the same gateways.
func (r *resolver) checkSyncGroups() {
	type membership struct {
		group   string
		gateway *Gateway
	}
	first := map[membership]*Service{}
	for _, service := range r.topology.Services {
		if service.SyncGroup == "" || !service.UsesVRRP() {
			continue
		}
		for _, gateway := range service.Gateways {
			key := membership{service.SyncGroup, gateway}
			if other := first[key]; other == nil {
				first[key] = service
			} else if !slices.Equal(service.Gateways, other.Gateways) {
				r.found.Errorf(service.Source.At("syncGroup"), "%s %s and %s %s are in sync group %q, but run on different gateways",
					service, inPool(service.Pool), other, inPool(other.Pool), service.SyncGroup).
					Note(other.Source.At("syncGroup"), "it joins the group here").
					Fix("select the same gateways for both, or use separate groups")
				break
			}
		}
	}
}
