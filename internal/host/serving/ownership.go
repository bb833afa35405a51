package serving

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// ownership is the record of what may be deleted.
type ownership struct {
	// host is the record without its services, which the entries hold.
	host            model.Owned
	version         uint64
	savedForwarding []topology.Family
}

func (m *Machine) own(e *entry, isOwned bool) {
	if e.isOwned != isOwned {
		e.isOwned = isOwned
		m.ownership.version++
	}
}

func (m *Machine) noteOwned(owned model.Owned) {
	o := &m.ownership
	owned.Services, owned.Complete = nil, o.host.Complete
	if reflect.DeepEqual(owned, o.host) {
		return
	}
	// A VIP stays closed for as long as the host may hold it.
	m.kernel.resync = m.kernel.resync || len(model.Without(o.host.VIPs(), owned.VIPs())) > 0
	o.host = owned
	o.version++
}

func (m *Machine) saved(saved model.Saved) {
	if saved.Owned != nil && saved.Err == nil {
		m.ownership.savedForwarding = saved.Owned.Forwarding
		m.kernel.resync = m.kernel.resync || m.kernel.last.AwaitsSave
	}
}

func (m *Machine) endUpgrade() {
	if o := &m.ownership; !o.host.Complete {
		o.host.Complete, m.kernel.resync = true, true
		o.version++
	}
}

func (m *Machine) cleanup(cleanup Cleanup) {
	// The record may have been lost, and a start would adopt these too.
	m.Own(cmp.Or(cleanup.Plan, &render.HostPlan{}))
	m.follow(&render.HostPlan{})
	m.endUpgrade()
	m.report.Cleaned, m.report.CleanupWarnings = nil, nil
	for _, frontend := range cleanup.Keep.Frontends {
		if e := m.entries[frontend]; e != nil && e.isOwned {
			m.own(e, false)
			m.report.Cleaned = append(m.report.Cleaned, fmt.Sprintf("leave %s to keepalived", frontend))
		}
	}
	for _, vip := range m.ownership.host.VIPs() {
		if slices.Contains(cleanup.Keep.VIPs, vip.IP) {
			m.report.Cleaned = append(m.report.Cleaned, fmt.Sprintf("leave address %s to keepalived", vip.IP))
		}
	}
	m.touch(func(e *entry) bool {
		e.isRead = e.isRead && !e.isOwned
		return e.isOwned
	})
	m.kernel.cleanup, m.kernel.resync, m.report.isCleaning = true, true, true
}

// Own adopts a plan's services, so that a plan which lacks them deletes them.
func (m *Machine) Own(plan *render.HostPlan) {
	for _, service := range plan.Services {
		m.own(m.entry(service.Frontend), true)
	}
}

// Owned returns the record of what may be deleted.
func (m *Machine) Owned() *model.Owned {
	owned := m.ownership.host
	for _, e := range m.entries {
		if e.isOwned {
			owned.Services = append(owned.Services, e.frontend)
		}
	}
	slices.SortFunc(owned.Services, render.Frontend.Compare)
	return &owned
}

// Present describes what the host owns as a plan, for when the last good one is lost.
func (m *Machine) Present() *render.HostPlan {
	plan := &render.HostPlan{Addresses: m.ownership.host.VIPs()}
	for _, frontend := range m.Owned().Services {
		if table := m.entries[frontend].table; table != nil {
			service := &render.Service{Frontend: frontend}
			for _, destination := range table.Destinations {
				service.Backends = append(service.Backends, render.Backend{Address: destination.Address})
			}
			plan.Services = append(plan.Services, service)
		}
	}
	return plan
}

// Versions counts the changes to Owned, Runtime and Pods.
func (m *Machine) Versions() (owned, runtime, pods uint64) {
	return m.ownership.version, m.runtimeVersion, m.podsVersion
}

// Runtime returns what is worth knowing after a restart.
func (m *Machine) Runtime() *model.Runtime {
	runtime := &model.Runtime{Health: maps.Clone(m.checks.down)}
	maps.Copy(runtime.Health, m.checks.saved)
	for _, e := range m.departing.sorted() {
		for _, d := range e.departures {
			runtime.Departures = append(runtime.Departures, d.Departure)
		}
	}
	for _, e := range m.withQuorum.sorted() {
		runtime.Quorums = append(runtime.Quorums, model.Quorum{Frontend: e.frontend, Reached: *e.quorum})
	}
	for _, e := range m.stopped.sorted() {
		runtime.Stops = append(runtime.Stops, model.Outage{Frontend: e.frontend, Since: e.stopped})
	}
	return runtime
}
