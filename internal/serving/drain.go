package serving

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/render"
)

// A Drain is an operator's order to give a backend no new connections. It names
// either a service and a backend, or an address in every service.
type Drain struct {
	Service string     `json:"service,omitzero"`
	Backend string     `json:"backend,omitzero"`
	Address netip.Addr `json:"address,omitzero"`
	Reason  string     `json:"reason,omitzero"`
	Since   time.Time  `json:"since"`
	// Until is zero for a drain that lasts until it is undone.
	Until time.Time `json:"until,omitzero"`
}

// Target names what is drained, as an operator writes it.
func (d Drain) Target() string {
	if d.Address.IsValid() {
		return d.Address.String()
	}
	return d.Service + "/" + d.Backend
}

// Covers reports whether the drain applies to a backend of a service.
func (d Drain) Covers(service *render.Service, backend *render.Backend) bool {
	if d.Address.IsValid() {
		return d.Address == backend.Address.Addr() || d.Address == backend.Via.Addr()
	}
	return d.Service == service.Name && d.Backend == backend.Name
}

// FollowRenames returns the drains for a new plan. A backend is the same one under a
// new name if it has the same address, in the same service or in one that has
// taken its place: at the same frontend, or as a new service once the old one is gone.
func FollowRenames(drains []Drain, before, after *render.HostPlan) (followed []Drain) {
	add := func(drain Drain) {
		if !slices.ContainsFunc(followed, func(other Drain) bool { return other.Target() == drain.Target() }) {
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

// names holds the addresses of each service's backends.
type names map[string]map[string][]netip.Addr

func namesOf(plan *render.HostPlan) names {
	all := names{}
	for i := range plan.Services {
		service := &plan.Services[i]
		if all[service.Name] == nil {
			all[service.Name] = map[string][]netip.Addr{}
		}
		for _, backend := range service.Backends {
			all[service.Name][backend.Name] = append(all[service.Name][backend.Name], backend.Address.Addr())
		}
	}
	return all
}

func heirsOf(drain Drain, before, after *render.HostPlan, old, now names) (heirs []Drain) {
	addresses, frontends := old[drain.Service][drain.Backend], map[render.Frontend]bool{}
	if len(addresses) == 0 {
		return nil
	}
	for i := range before.Services {
		frontends[before.Services[i].Frontend] = before.Services[i].Name == drain.Service
	}
	for i := range after.Services {
		service := &after.Services[i]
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
