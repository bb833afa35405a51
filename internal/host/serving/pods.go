package serving

import (
	"reflect"
	"sync"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// podSet is one Kubernetes Service's endpoints. They are laid over the plan, and not
// compiled into it, so that they follow while git is down or a commit is held.
type podSet struct {
	service topology.KubernetesService
	// ready is nil until they have been listed once.
	ready []render.Endpoint
	users entrySet
	// isListing says that the first answer is still to come.
	isWatched, isListing bool
}

func (m *Machine) podsOf(service *render.Service) *podSet {
	if service == nil || !service.TakesPods() {
		return nil
	}
	key := render.EndpointsKey(*service.Kubernetes)
	if m.pods[key] == nil {
		m.pods[key] = &podSet{users: entrySet{}}
	}
	m.pods[key].service = *service.Kubernetes
	return m.pods[key]
}

// withPods returns an entry's planned service with its pods among the backends.
func (m *Machine) withPods(e *entry) *render.Service {
	service, before, after := e.planned, m.podsOf(e.service), m.podsOf(e.planned)
	m.podsMoved = m.podsMoved || before != after
	if before != nil {
		delete(before.users, e)
	}
	if e.warnings = nil; after != nil {
		after.users[e] = true
		service, e.warnings = service.WithEndpoints(after.ready, m.plan.Routes)
	}
	m.warning.set(e, len(e.warnings) > 0)
	return service
}

func (m *Machine) watchPods() {
	if !m.podsMoved {
		return
	}
	var watch model.WatchPods
	awaited := sync.OnceValue(m.awaitedPods)
	for key, pods := range m.pods {
		if len(pods.users) == 0 && !awaited()[key] {
			watch.Drop = append(watch.Drop, key)
			delete(m.pods, key)
			m.podsVersion++
		} else if len(pods.users) > 0 && !pods.isWatched {
			pods.isWatched, pods.isListing = true, true
			watch.Add = append(watch.Add, pods.service)
		}
	}
	m.podsMoved, m.routers.isDue = false, true
	m.out.Emit(watch)
}

// awaitedPods names those whose services come with a later batch.
func (m *Machine) awaitedPods() map[string]bool {
	keys := map[string]bool{}
	for _, e := range m.entries {
		if e.isStale && e.planned != nil && e.planned.TakesPods() {
			keys[render.EndpointsKey(*e.planned.Kubernetes)] = true
		}
	}
	return keys
}

func (m *Machine) podsChanged(changed model.PodsChanged) {
	for key, ready := range changed {
		pods := m.pods[key]
		if pods == nil {
			continue
		}
		if pods.isListing = false; ready != nil && !reflect.DeepEqual(ready, pods.ready) {
			m.routers.isDue = m.routers.isDue || pods.ready == nil
			pods.ready = ready
			m.podsVersion++
			m.rejoinPods(pods)
		}
	}
}

func (m *Machine) rejoinPods(pods *podSet) {
	for e := range pods.users {
		e.isStale, m.dirty[e] = true, true
	}
}

// lacksPods reports whether an entry's pods have never been listed.
func (m *Machine) lacksPods(e *entry) bool {
	pods := m.podsOf(e.service)
	return pods != nil && pods.ready == nil
}

// Pods returns the last known endpoints.
func (m *Machine) Pods() *model.Pods {
	known := render.Endpoints{}
	for key, pods := range m.pods {
		if pods.ready != nil {
			known[key] = pods.ready
		}
	}
	return &model.Pods{Endpoints: known}
}
