package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/vrrp"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// failover drives VRRP from the plan. A host with no routers opens no socket.
type failover struct {
	log         *slog.Logger
	passwordDir string
	// soleOnly leaves out the routers whose VIPs need a running agent.
	soleOnly bool

	speaker atomic.Pointer[vrrp.Speaker]
	routers []vrrp.Router
	// ready never forgets a router of the plan, so that a new backend whose
	// check is yet to answer cannot delay a failover.
	ready map[routerKey]bool
	// transitions is the sum of the masters' at the last look.
	transitions uint64
}

type routerKey struct {
	pool   string
	family topology.Family
	vrid   uint8
}

func keyOf(router *render.Router) routerKey {
	return routerKey{router.Pool, router.Family, router.VRID}
}

// readiness returns a test of whether a router's services could serve now.
func (a *agent) readiness(report *dataplane.Report) func(*render.Router) bool {
	type tally struct{ planned, loaded, unanswered int }
	var tallies map[[2]string]tally
	count := func() {
		tallies = map[[2]string]tally{}
		now, statuses, loaded := time.Now(), a.monitor.Snapshot(), map[render.Frontend]bool{}
		listing := a.pods.isListing()
		for _, service := range a.dataplane.Table() {
			loaded[service.Frontend] = len(service.Destinations) > 0
		}
		for i := range a.plan.Services {
			service := &a.plan.Services[i]
			t := tallies[[2]string{service.Pool, service.Name}]
			// With no failure, whatever is missing was left out on purpose.
			if t.planned++; len(report.Failures) == 0 || (loaded[service.Frontend] && report.Carries(service)) {
				t.loaded++
			}
			if listing && a.awaitsPods(service) {
				t.unanswered++
			}
			for j := range service.Backends {
				if !a.checks.Answered(&service.Backends[j], statuses, now) {
					t.unanswered++
				}
			}
			tallies[[2]string{service.Pool, service.Name}] = t
		}
	}
	return func(router *render.Router) bool {
		if tallies == nil {
			count()
		}
		var sum tally
		for _, name := range router.Services {
			t := tallies[[2]string{router.Pool, name}]
			sum = tally{sum.planned + t.planned, sum.loaded + t.loaded, sum.unanswered + t.unanswered}
		}
		// One service that no gateway can load must not take its VRID's others down.
		return sum.unanswered == 0 && (sum.loaded > 0 || sum.planned == 0)
	}
}

func (f *failover) apply(plan *render.HostPlan, handedOver bool, isReady, lacksPods func(*render.Router) bool) error {
	var routers []vrrp.Router
	ready := map[routerKey]bool{}
	for i := range plan.Routers {
		router := &plan.Routers[i]
		if !f.soleOnly || len(router.Peers) == 0 {
			ready[keyOf(router)] = f.ready[keyOf(router)] || isReady(router)
			r := routerOf(plan.Gateway, router, ready[keyOf(router)])
			// It may take a vacant VIP, but not one from a peer that has the pods.
			r.Preempt = r.Preempt && !lacksPods(router)
			routers = append(routers, r)
		}
	}
	if f.ready = ready; reflect.DeepEqual(routers, f.routers) {
		return nil
	}
	if f.speaker.Load() == nil {
		speaker, err := vrrp.Start(vrrp.Options{Logger: f.log, PasswordDir: f.passwordDir, HandedOver: handedOver})
		if err != nil {
			return err
		}
		f.speaker.Store(speaker)
	}
	speaker := f.speaker.Load()
	select {
	case <-speaker.Changed():
	default:
	}
	if err := speaker.Apply(routers); err != nil {
		return err
	}
	f.routers = routers
	// Whoever waits for this commit should hear of a fault that it causes.
	select {
	case <-speaker.Changed():
	case <-time.After(tick):
	}
	return nil
}

func routerOf(gateway *render.Gateway, router *render.Router, ready bool) vrrp.Router {
	r := vrrp.Router{
		VRID: router.VRID, Family: router.Family, Version: router.Version, VIPs: router.VIPs,
		Interface: router.Interface, Address: gateway.Address, Source: gateway.Address6,
		Priority: gateway.Priority, Track: gateway.Track,
		Interval: time.Duration(router.Interval), Preempt: router.Preempt, Unicast: router.Unicast,
		PasswordFile: router.PasswordFile, SyncGroup: router.SyncGroup,
		Sole: len(router.Peers) == 0, Ready: ready,
	}
	if router.Family == topology.IPv4 {
		if r.Source = (netip.Addr{}); gateway.Address.Is4() {
			r.Source = gateway.Address
		}
	}
	for _, peer := range router.Peers {
		if !peer.Address.IsValid() {
			continue
		}
		if r.Peers = append(r.Peers, peer.Address); peer.Gateway != "" {
			r.Members = append(r.Members, peer.Address)
		}
	}
	return r
}

func (f *failover) status() []vrrp.Status {
	if speaker := f.speaker.Load(); speaker != nil {
		return speaker.Status()
	}
	return nil
}

// gainedVIPs reports whether some router may have become master since the last call.
func (f *failover) gainedVIPs() bool {
	var transitions uint64
	for _, s := range f.status() {
		if s.Role == vrrp.Master {
			transitions += s.Counters.Transitions
		}
	}
	gained := transitions != f.transitions && transitions > 0
	f.transitions = transitions
	return gained
}

var errNoRouters = errors.New("this host is in no virtual router, so it has no VIP to hand over")

// handover may take seconds, and is safe outside the loop.
func (f *failover) handover(ctx context.Context) error {
	speaker := f.speaker.Load()
	if speaker == nil || len(speaker.Status()) == 0 {
		return errNoRouters
	}
	return speaker.Handover(ctx)
}

func (f *failover) resume() {
	if speaker := f.speaker.Load(); speaker != nil {
		speaker.Resume()
	}
}

// stop ends VRRP by Speaker.Close, Leave or Pause. An only gateway keeps its VIPs.
func (f *failover) stop(how func(*vrrp.Speaker) error) {
	if speaker := f.speaker.Swap(nil); speaker != nil {
		if err := how(speaker); err != nil {
			f.log.Error("cannot give up every VIP; their leases will run out", "error", err)
		}
	}
	f.routers, f.ready = nil, nil
}

// faults says what keeps a router from holding its VIPs when it should.
func (f *failover) faults() (faults []string) {
	for _, s := range f.status() {
		if fault := cmp.Or(s.Fault, s.VIPError); fault != "" {
			faults = append(faults, fmt.Sprintf("%s vrid %d: %s", s.Family, s.VRID, fault))
		}
	}
	return faults
}

// isElecting reports whether some router may yet become master.
func (f *failover) isElecting() bool {
	statuses := f.status()
	return len(statuses) < len(f.routers) || slices.ContainsFunc(statuses, func(s vrrp.Status) bool { return s.Role == vrrp.Backup && !s.HandedOver })
}
