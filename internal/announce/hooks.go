package announce

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// maxWaitingRoles bounds what queues up behind a hook that hangs. The oldest give way, so the last role always runs.
const maxWaitingRoles = 16

// Hooks runs the programs of each change of role: in order for each router, and beside all else.
type Hooks struct {
	// Run returns once the program has ended, or ctx has.
	Run func(ctx context.Context, command, environment []string) error
	Log *slog.Logger

	mutex sync.Mutex
	// last holds each router's latest role, and waiting those that are yet to be told. The first of them is running.
	last     map[string]model.Holding
	waiting  map[string][]model.Holding
	failures map[hookKey]string
	running  sync.WaitGroup
}

type hookKey struct{ router, service, name string }

func (h *Hooks) follow(holdings []model.Holding) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	previous, gone := h.last, maps.Clone(h.last)
	h.last = make(map[string]model.Holding, len(holdings))
	for _, holding := range holdings {
		delete(gone, holding.Name)
	}
	for _, holding := range holdings {
		if len(holding.Hooks) == 0 {
			continue
		}
		name := holding.Name
		before, isKnown := previous[name]
		if !isKnown {
			before = takeRenamed(gone, holding)
		}
		// It keeps its first name, which is that of its queue.
		holding.Name, holding.Role = cmp.Or(before.Name, name), cmp.Or(holding.Role, before.Role)
		h.last[name] = holding
		if holding.Role == before.Role {
			holding.Hooks = slices.DeleteFunc(slices.Clone(holding.Hooks), func(hook topology.Hook) bool { return hasHook(before, hook.Service, hook.Name) })
		}
		if holding.Role != "" && len(holding.Hooks) > 0 {
			h.enqueue(holding)
		}
	}
	for _, holding := range gone {
		if holding.Role != model.Stopped {
			holding.Role = model.Stopped
			h.enqueue(holding)
		}
	}
	maps.DeleteFunc(h.failures, func(key hookKey, _ string) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(h.last)), func(last model.Holding) bool {
			return last.Name == key.router && hasHook(last, key.service, key.name)
		})
	})
}

// takeRenamed finds what held some of the same VIPs under another name.
func takeRenamed(gone map[string]model.Holding, holding model.Holding) model.Holding {
	for name, other := range gone {
		if ips := model.IPs(other.VIPs); slices.ContainsFunc(holding.VIPs, func(vip render.Address) bool { return ips[vip.IP] }) {
			delete(gone, name)
			return other
		}
	}
	return model.Holding{}
}

func hasHook(holding model.Holding, service, name string) bool {
	return slices.ContainsFunc(holding.Hooks, func(hook topology.Hook) bool { return hook.Service == service && hook.Name == name })
}

func (h *Hooks) enqueue(holding model.Holding) {
	if h.waiting == nil {
		h.waiting, h.failures = map[string][]model.Holding{}, map[hookKey]string{}
	}
	queue := h.waiting[holding.Name]
	queue = append(queue, holding)
	if len(queue) > maxWaitingRoles {
		queue = slices.Delete(queue, 1, 2)
	}
	h.waiting[holding.Name] = queue
	if len(queue) == 1 {
		h.running.Go(func() { h.work(holding) })
	}
}

func (h *Hooks) work(holding model.Holding) {
	for hasMore := true; hasMore; {
		for _, hook := range holding.Hooks {
			if len(hook.Roles) == 0 || slices.Contains(hook.Roles, string(holding.Role)) {
				h.runOne(hook, holding)
			}
		}
		h.mutex.Lock()
		queue := h.waiting[holding.Name][1:]
		h.waiting[holding.Name], hasMore = queue, len(queue) > 0
		if hasMore {
			holding = queue[0]
		} else {
			delete(h.waiting, holding.Name)
		}
		h.mutex.Unlock()
	}
}

func (h *Hooks) runOne(hook topology.Hook, holding model.Holding) {
	var vips []string
	for _, vip := range holding.VIPs {
		vips = append(vips, vip.IP.String())
	}
	role, priority, command := string(holding.Role), strconv.Itoa(int(holding.Priority)), hook.Command
	if hook.AppendState {
		command = append(slices.Clip(command), strings.ToUpper(role), priority)
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), time.Duration(hook.Timeout), fmt.Errorf("it was killed after %s", time.Duration(hook.Timeout)))
	defer cancel()
	err := h.Run(ctx, command, []string{
		"VIPSMITH_ROLE=" + role, "VIPSMITH_SERVICE=" + hook.Service, "VIPSMITH_VIPS=" + strings.Join(vips, " "),
		"VIPSMITH_VRID=" + strconv.Itoa(int(holding.VRID)), "VIPSMITH_PRIORITY=" + priority,
	})
	h.mutex.Lock()
	defer h.mutex.Unlock()
	key := hookKey{holding.Name, hook.Service, hook.Name}
	if err != nil {
		h.Log.Error("a hook failed", "service", hook.Service, "hook", hook.Name, "role", role, "error", err)
		h.failures[key] = fmt.Sprintf("%s of service %s, for the role %s: %v", hook.Name, hook.Service, role, err)
	} else {
		h.Log.Info("ran a hook", "service", hook.Service, "hook", hook.Name, "role", role)
		delete(h.failures, key)
	}
}

// Failures describes the hooks whose last run failed.
func (h *Hooks) Failures() []string {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Sorted(maps.Values(h.failures))
}

// Wait returns once every hook has run, or the time is up.
func (h *Hooks) Wait(limit time.Duration) {
	done := make(chan struct{})
	go func() {
		h.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}
