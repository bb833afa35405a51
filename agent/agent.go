package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/vipsmith/vipsmith/internal/build"
	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/vrrp"
	"github.com/vipsmith/vipsmith/render"
)

// agent belongs to one goroutine, the loop. Others hand it work through tasks,
// and read only what it publishes.
type agent struct {
	config    Config
	log       *slog.Logger
	dir       *state.Dir
	dataplane *dataplane.Dataplane
	monitor   *health.Monitor
	failover  *failover
	poller    *poller
	applyTime prometheus.Histogram

	// The last good state. Its plan is nil until there is one.
	applied   *state.Applied
	committed *render.HostPlan
	// plan is the committed one with the pods among its backends.
	plan   *render.HostPlan
	pods   pods
	checks *serving.Checks

	orders state.Orders
	memory serving.Memory
	// savedHealth stands in for the monitor until that watches a first plan.
	savedHealth serving.Statuses
	// candidate is the newest revision, and inForce the latest that was applied.
	candidate, inForce *candidate

	progress progress
	report   status.Status
	notices  notices
	journal  status.Journal

	tasks     chan func(context.Context)
	stopped   chan struct{}
	published atomic.Pointer[view]
	// vips are the addresses on which the status does not answer.
	vips      atomic.Pointer[map[netip.Addr]bool]
	heartbeat atomic.Pointer[time.Time]
	traffic   trafficReader
	searching sync.Mutex
	heap      heap
}

// open takes the state directory. With peek, it leaves that to a running agent.
func open(config Config, peek bool) (_ *agent, err error) {
	config = config.withDefaults()
	a := &agent{
		config: config, applyTime: status.NewApplyTime(),
		tasks: make(chan func(context.Context)), stopped: make(chan struct{}),
		report: status.Status{Version: status.Version, Host: config.Host, Build: build.Name(), Started: time.Now(), DryRun: config.DryRun},
		dir:    state.Peek(config.StateDir),
	}
	a.log = slog.New(slog.NewMultiHandler(a.journal.Handler(), config.Logger.Handler()))
	a.dataplane, err = dataplane.Open(dataplane.Options{DryRun: config.DryRun, ReportSysctls: config.ReportSysctls, ConnectionSync: !config.NoConnectionSync})
	if err != nil {
		return nil, err
	}
	a.monitor = health.NewMonitor(health.Options{CheckDir: config.CheckDir, Logger: a.log})
	a.failover = &failover{log: a.log, passwordDir: config.PasswordDir}
	defer func() {
		if err != nil {
			a.close()
		}
	}()
	a.config.Git.CacheDir = ""
	if !peek {
		dir, err := state.Open(config.StateDir, config.DryRun)
		if err != nil {
			return nil, err
		}
		a.dir, a.config.Git.CacheDir = dir, filepath.Join(config.StateDir, "git")
	}
	defer a.heap.burst()()
	return a, a.load()
}

// start restores the last good state before anything else can fail. After a
// reboot, a mistake in the settings then costs new commits, but no service.
func start(ctx context.Context, config Config, once bool) (*agent, error) {
	if config.BadSetting != nil && !hasSavedPlan(config.withDefaults().StateDir) {
		return nil, config.BadSetting
	}
	if config.Host == "" || (len(config.Sources) == 0 && config.BadSetting == nil) {
		return nil, errors.New("an agent needs a host name and a source")
	}
	if (config.StatusCertFile == "") != (config.StatusKeyFile == "") {
		return nil, errors.New("the status server needs both a certificate and its key, or neither")
	}
	a, err := open(config, once && config.DryRun)
	if err != nil {
		return nil, err
	}
	a.failover.soleOnly = once
	a.restore(ctx)
	a.poller = newPoller(a.config, &a.heap)
	if err := a.poller.Open(); err != nil && (once || a.plan == nil) {
		a.close()
		return nil, err
	}
	a.report.Sources = a.poller.Names()
	a.publish()
	return a, nil
}

func hasSavedPlan(stateDir string) bool {
	saved, err := state.Peek(stateDir).Load()
	return err == nil && saved.Plan != nil
}

func (a *agent) load() error {
	saved, err := a.dir.Load()
	if err != nil {
		return err
	}
	for _, damage := range saved.Damage {
		a.log.Error("set a state file aside, and going on without it", "error", damage)
		a.notices.damage = append(a.notices.damage, fmt.Sprintf("went on without a state file: %v", damage))
	}
	a.pods.known = saved.Pods.Endpoints
	a.applied, a.committed, a.orders, a.memory = saved.Applied, saved.Plan, *saved.Orders, saved.Runtime.Memory
	a.savedHealth = serving.Statuses{}
	for key, last := range saved.Runtime.Health {
		a.savedHealth[key] = health.Status{State: last}
	}
	a.dataplane.Keep(a.dir, saved)
	a.publish()
	return nil
}

// close leaves the IPVS table serving.
func (a *agent) close() {
	a.failover.stop((*vrrp.Speaker).Leave)
	a.pods.close()
	a.monitor.Close()
	if a.poller != nil {
		a.poller.Close()
	}
	a.traffic.close()
	a.dataplane.Close()
	a.dir.Close()
	a.heap.tidy()
}

// ErrRestart, as the cause of the end of Run's context, says that another agent is
// about to start on this host. The VIPs then stay, and the other gateways wait for
// it. They take over if it does not come.
var ErrRestart = errors.New("the agent restarts")

// Run keeps the host equal to the sources until the context ends. It fails only
// if it cannot start. When it returns, the IPVS table keeps serving, and the VIPs
// that another gateway can take are handed to it.
func Run(ctx context.Context, config Config) error {
	a, err := start(ctx, config, false)
	if err != nil {
		return err
	}
	defer a.close()
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	if err := a.serveStatus(ctx, &background); err != nil {
		return err
	}
	// Even a disk with no room for a socket must not keep the table from being restored.
	if socket, err := control.Listen(a.config.StateDir); err != nil {
		a.log.Error("commands cannot reach this agent", "error", err)
	} else {
		background.Go(func() { control.Serve(ctx, socket, a.handle) })
	}
	if a.config.NotifySystemd {
		background.Go(func() { a.tellSystemd(ctx) })
	}
	a.log.Info("starting to poll", "host", a.config.Host, "sources", a.report.Sources)
	background.Go(func() { a.poller.Run(ctx, a.offer) })
	a.loop(ctx)

	// The peers should not wait for anything else to wind down.
	close(a.stopped)
	how, message := (*vrrp.Speaker).Leave, "stopping; the table keeps serving"
	if errors.Is(context.Cause(ctx), ErrRestart) {
		how, message = (*vrrp.Speaker).Pause, "restarting; the table and the VIPs keep serving"
	}
	a.failover.stop(how)
	a.saveRuntime()
	a.log.Info(message)
	return nil
}

// tick is how often the loop looks at deadlines and draining connections.
const tick = 500 * time.Millisecond

func (a *agent) loop(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	resync := time.NewTimer(a.config.Resync)
	defer resync.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case task := <-a.tasks:
			task(ctx)
		case <-a.monitor.Changed():
			a.converge(ctx, tableOnly)
		case <-a.pods.changed():
			a.followPods(ctx)
		case <-resync.C:
			a.resaveIfLost()
			a.checkAccess()
			a.converge(ctx, afterReading)
			resync.Reset(a.config.Resync)
		case <-ticker.C:
			a.tend(ctx)
		}
		a.publish()
	}
}

// inLoop runs a task in the loop, and waits until its effect is published. Once
// begun, a task ends early only if the agent stops.
func (a *agent) inLoop(ctx context.Context, task func(context.Context) error) error {
	done := make(chan error, 1)
	select {
	case a.tasks <- func(ctx context.Context) {
		err := task(ctx)
		a.publish()
		done <- err
	}:
		return <-done
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.stopped:
		return errors.New("the agent is stopping")
	}
}

func (a *agent) offer(ctx context.Context, result pollResult) {
	// It fails only when the agent is stopping.
	_ = a.inLoop(ctx, func(ctx context.Context) error {
		a.consider(ctx, result)
		return nil
	})
}
