package serving

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// FollowRenames returns the drains for a new plan. A backend is the same one under a
// new name if it has the same address, in the same service or in one that has
// taken its place: at the same frontend, or as a new service once the old one is gone.
func FollowRenames(drains []model.Drain, before, after *render.HostPlan) (followed []model.Drain) {
	if !mayRename(drains, before, after) {
		return drains
	}
	add := func(drain model.Drain) {
		if !slices.ContainsFunc(followed, func(other model.Drain) bool { return other.Target() == drain.Target() }) {
			followed = append(followed, drain)
		}
	}
	old, now := namesOf(before), namesOf(after)
	for _, drain := range drains {
		heirs := heirsOf(drain, before, after, old, now)
		if len(heirs) == 0 || len(now[drain.Service][drain.Backend]) > 0 {
			add(drain)
		}
		for _, heir := range heirs {
			add(heir)
		}
	}
	return followed
}

func mayRename(drains []model.Drain, before, after *render.HostPlan) bool {
	for then := range model.Changes(before.Services, after.Services) {
		if then != nil && slices.ContainsFunc(drains, func(d model.Drain) bool { return d.Service == then.Name }) {
			return true
		}
	}
	return false
}

// names holds the addresses of each service's backends.
type names map[string]map[string][]netip.Addr

func namesOf(plan *render.HostPlan) names {
	all := names{}
	for _, service := range plan.Services {
		if all[service.Name] == nil {
			all[service.Name] = map[string][]netip.Addr{}
		}
		for _, backend := range service.Backends {
			all[service.Name][backend.Name] = append(all[service.Name][backend.Name], backend.Address.Addr())
		}
	}
	return all
}

func heirsOf(drain model.Drain, before, after *render.HostPlan, old, now names) (heirs []model.Drain) {
	addresses, frontends := old[drain.Service][drain.Backend], map[render.Frontend]bool{}
	if len(addresses) == 0 {
		return nil
	}
	for i := range before.Services {
		frontends[before.Services[i].Frontend] = before.Services[i].Name == drain.Service
	}
	for _, service := range after.Services {
		replaces := now[drain.Service] == nil && old[service.Name] == nil
		if service.Name != drain.Service && !frontends[service.Frontend] && !replaces {
			continue
		}
		for _, backend := range service.Backends {
			address := backend.Address.Addr()
			if slices.Contains(addresses, address) && !slices.Contains(old[service.Name][backend.Name], address) {
				heir := drain
				heir.Service, heir.Backend = service.Name, backend.Name
				heirs = append(heirs, heir)
			}
		}
	}
	return heirs
}
