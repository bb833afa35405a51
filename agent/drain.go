package agent

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/spell"
	"github.com/vipsmith/vipsmith/render"
)

func (a *agent) backends() iter.Seq2[*render.Service, *render.Backend] {
	return func(yield func(*render.Service, *render.Backend) bool) {
		for i := 0; a.plan != nil && i < len(a.plan.Services); i++ {
			service := &a.plan.Services[i]
			for j := range service.Backends {
				if !yield(service, &service.Backends[j]) {
					return
				}
			}
		}
	}
}

type destinationKey struct {
	frontend render.Frontend
	address  netip.AddrPort
}

// covered returns the destinations of a drain's backends, and their services' names.
func (a *agent) covered(drain serving.Drain) map[destinationKey]string {
	destinations := map[destinationKey]string{}
	for service, backend := range a.backends() {
		if drain.Covers(service, backend) {
			destinations[destinationKey{service.Frontend, backend.Destination()}] = service.Name
		}
	}
	return destinations
}

func sameTarget(drain serving.Drain) func(serving.Drain) bool {
	return func(other serving.Drain) bool { return other.Target() == drain.Target() }
}

func (a *agent) drain(ctx context.Context, request control.Request, reply *control.Reply) error {
	drain := request.Target
	covered := a.covered(drain)
	if len(covered) == 0 {
		return a.noSuchBackend(drain)
	}
	drain.Reason, drain.Since, drain.Until = request.Reason, time.Now(), endOf(request.For)
	a.orders.Drains = append(slices.DeleteFunc(a.orders.Drains, sameTarget(drain)), drain)
	err := a.saveOrders()
	a.log.Info("draining", "backend", drain.Target(), "reason", drain.Reason, "for", request.For)
	a.converge(ctx, tableOnly)
	reply.Sayf("draining %s on this host, %s", drain.Target(), describeEnd(drain.Until, "undrain"))

	if problem := a.stillServing(covered); problem != nil {
		reply.Warnings = append(reply.Warnings, problem.Error())
	}
	for _, service := range a.dataplane.Table() {
		serves := slices.ContainsFunc(service.Destinations, func(d render.Destination) bool { return d.Weight > 0 })
		for _, destination := range service.Destinations {
			if name := covered[destinationKey{service.Frontend, destination.Address}]; name != "" && !serves {
				reply.Warnings = append(reply.Warnings, fmt.Sprintf("service %q has no backend left at %s", name, service.Frontend))
				break
			}
		}
	}
	return err
}

func (a *agent) noSuchBackend(drain serving.Drain) error {
	var known []string
	for service, backend := range a.backends() {
		if drain.Address.IsValid() {
			known = append(known, backend.Address.Addr().String())
		} else {
			known = append(known, service.Name+"/"+backend.Name)
		}
	}
	if meant, ok := spell.Nearest(drain.Target(), known); ok && !drain.Address.IsValid() {
		return fmt.Errorf("this host has no backend %q: did you mean %q?", drain.Target(), meant)
	}
	return fmt.Errorf(`this host has no backend %q: see "vipsmith status"`, drain.Target())
}

func (a *agent) undrain(ctx context.Context, request control.Request, reply *control.Reply) error {
	drain := request.Target
	drained := slices.ContainsFunc(a.orders.Drains, sameTarget(drain))
	if !drained && len(a.covered(drain)) == 0 {
		return a.noSuchBackend(drain)
	}
	a.orders.Drains = slices.DeleteFunc(a.orders.Drains, sameTarget(drain))
	if drained {
		a.log.Info("ending a drain", "backend", drain.Target())
		a.converge(ctx, tableOnly)
		reply.Sayf("no longer draining %s", drain.Target())
	} else {
		reply.Sayf("there was no drain of %s", drain.Target())
	}
	for _, other := range a.orders.Drains {
		for service, backend := range a.backends() {
			if drain.Covers(service, backend) && other.Covers(service, backend) {
				reply.Warnings = append(reply.Warnings, fmt.Sprintf("the drain of %s still covers %s/%s", other.Target(), service.Name, backend.Name))
				break
			}
		}
	}
	return a.saveOrders()
}

// connections fails where a destination is still in service, since IPVS cannot
// tell whose connections are whose.
func (a *agent) connections(ctx context.Context, request control.Request, reply *control.Reply) error {
	if !slices.ContainsFunc(a.orders.Drains, sameTarget(request.Target)) {
		return fmt.Errorf("the drain of %s has ended", request.Target.Target())
	}
	covered := a.covered(request.Target)
	if err := a.stillServing(covered); err != nil {
		return fmt.Errorf("cannot wait for the drain: %w", err)
	}
	frontends := map[render.Frontend]bool{}
	for key := range covered {
		frontends[key.frontend] = true
	}
	traffic, err := a.dataplane.Traffic(ctx, slices.Collect(maps.Keys(frontends)))
	for _, service := range traffic {
		for _, destination := range service.Destinations {
			if covered[destinationKey{service.Frontend, destination.Address}] != "" {
				open := destination.Open(service.Frontend.Protocol)
				reply.Load.Open += open
				reply.Load.Closing += destination.Active + destination.Inactive - open
				reply.Load.Packets += destination.PacketsIn + destination.PacketsOut
			}
		}
	}
	return err
}

// stillServing names a destination of a drain that still gets new connections.
func (a *agent) stillServing(covered map[destinationKey]string) error {
	if !a.dataplane.HasIPVS() {
		return kernel.ErrNoIPVS
	}
	for _, service := range a.dataplane.Table() {
		for _, destination := range service.Destinations {
			if name := covered[destinationKey{service.Frontend, destination.Address}]; name != "" && destination.Weight > 0 {
				return cmp.Or(a.failure(), fmt.Errorf("%s still serves %q for its other backends: drain them all, with --address %s", destination.Address, name, destination.Address.Addr()))
			}
		}
	}
	return nil
}

// expireDrains reports whether any drain has ended.
func (a *agent) expireDrains() (ended bool) {
	a.orders.Drains = slices.DeleteFunc(a.orders.Drains, func(drain serving.Drain) bool {
		if isDue(drain.Until) {
			a.log.Info("a drain has expired", "backend", drain.Target())
			ended = true
		}
		return isDue(drain.Until)
	})
	if ended {
		a.saveOrdersQuietly()
	}
	return ended
}

// followRenames keeps each drain on its backend when a plan gives that, or its service, another name.
func (a *agent) followRenames(previous *render.HostPlan) {
	if previous == nil || len(a.orders.Drains) == 0 {
		return
	}
	if drains := serving.FollowRenames(a.orders.Drains, previous, a.plan); !slices.Equal(drains, a.orders.Drains) {
		a.log.Info("drains follow their backends to new names")
		a.orders.Drains = drains
		a.saveOrdersQuietly()
	}
}
