package agent

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/vipsmith/vipsmith/internal/endpoints"
	"github.com/vipsmith/vipsmith/render"
)

// pods are the backends that Kubernetes supplies. They are laid over the plan,
// and not compiled into it, so that they follow while git is down or a commit is held.
type pods struct {
	// watcher is nil without a kubeconfig, and until a plan needs one.
	watcher *endpoints.Watcher
	known   render.Endpoints
	// unfollowed says that the plan needs a watcher, and there is no kubeconfig.
	unfollowed bool
	// awaiting are the services of the plan whose pods have never been listed.
	awaiting []*render.Service
}

func (p *pods) changed() <-chan struct{} {
	if p.watcher == nil {
		return nil
	}
	return p.watcher.Changed()
}

func (p *pods) status() []endpoints.Status {
	if p.watcher == nil {
		return nil
	}
	return p.watcher.Status()
}

// isListing reports whether the first answer for some Service is still to come.
func (p *pods) isListing() bool {
	return slices.ContainsFunc(p.status(), func(s endpoints.Status) bool { return !s.Synced && s.Error == "" })
}

func (p *pods) problems() (problems []string) {
	if p.unfollowed {
		return []string{"the plan takes pods as backends, and they are not followed: give --kubeconfig"}
	}
	for _, s := range p.status() {
		if s.Error != "" {
			problems = append(problems, fmt.Sprintf("the last known endpoints of %s stay: %s", s.Service, s.Error))
		}
	}
	return problems
}

func (p *pods) close() {
	if p.watcher != nil {
		p.watcher.Close()
	}
}

// layPods makes the plan in force from the committed one.
func (a *agent) layPods() {
	p, services := &a.pods, a.committed.EndpointServices()
	if p.watcher == nil && a.config.Kubeconfig != "" && len(services) > 0 {
		p.watcher = endpoints.New(a.config.Kubeconfig, p.known, a.log)
	}
	var warnings []string
	if p.watcher != nil {
		p.watcher.Watch(services)
		p.known = p.watcher.Snapshot()
	}
	if p.unfollowed = p.watcher == nil && len(services) > 0; p.unfollowed {
		warnings = p.problems()
	}
	a.plan = a.committed
	if len(services) > 0 {
		var more []string
		a.plan, more = a.committed.WithEndpoints(p.known)
		warnings = append(warnings, more[:min(len(more), mostListed)]...)
	}
	p.awaiting = nil
	for i := range a.plan.Services {
		if a.awaitsPods(&a.plan.Services[i]) {
			p.awaiting = append(p.awaiting, &a.plan.Services[i])
		}
	}
	a.progress.planIsNew = true
	logNews(&a.notices.pods, warnings, func(line string) { a.log.Warn("pods are left out", "warning", line) })
}

func (a *agent) followPods(ctx context.Context) {
	switch {
	case a.committed == nil || a.pods.watcher == nil:
	case reflect.DeepEqual(a.pods.known, a.pods.watcher.Snapshot()):
		// A first list that failed still ends the wait for it.
		a.converge(ctx, tableOnly)
	default:
		a.layPods()
		a.converge(ctx, wholeHost)
		// After a restart, older endpoints would undo this until the first list.
		a.saveRuntime()
	}
}

// awaitsPods reports whether a service's pods are yet to be listed for the first time.
func (a *agent) awaitsPods(service *render.Service) bool {
	if service.Pods == nil {
		return false
	}
	_, known := a.pods.known[render.EndpointsKey(*service.Kubernetes)]
	return !known
}

// lacksPods reports whether awaitsPods holds for a service of the router.
func (a *agent) lacksPods(router *render.Router) bool {
	return slices.ContainsFunc(a.pods.awaiting, func(service *render.Service) bool {
		return service.Pool == router.Pool && slices.Contains(router.Services, service.Name)
	})
}
