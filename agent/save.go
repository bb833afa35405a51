package agent

import (
	"errors"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/state"
)

// resaveIfLost puts back state files that were deleted under the agent.
func (a *agent) resaveIfLost() {
	if !a.dir.Lost(a.applied) {
		return
	}
	var err error
	if a.committed != nil {
		err = a.dir.SavePlan(&state.Plan{HostPlan: a.committed, Hash: a.applied.Current().Plan})
	}
	err = errors.Join(err, a.dir.Save(a.applied), a.dir.Save(&a.orders))
	a.dataplane.Resave()
	a.progress.unsavedRuntime = true
	if a.noteSave(&a.notices.orders, err); err == nil {
		a.log.Warn("state files had gone, and are written again")
	}
}

func (a *agent) saveRuntime() {
	if a.checks == nil {
		return
	}
	runtime := &state.Runtime{Memory: a.memory, Health: map[health.Key]health.State{}}
	for key, status := range a.monitor.Snapshot() {
		runtime.Health[key] = status.State
	}
	err := errors.Join(a.dir.Save(runtime), a.dir.Save(&state.Pods{Endpoints: a.pods.known}))
	a.progress.unsavedRuntime, a.progress.runtimeSaved = err != nil, time.Now()
	a.noteSave(&a.notices.runtime, err)
}

// saveOrdersQuietly is for changes that no operator waits for. A later call retries.
func (a *agent) saveOrdersQuietly() {
	a.noteSave(&a.notices.orders, a.dir.Save(&a.orders))
}
