package harm

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// pace is the time between requests, which do not wait for each other.
const pace = 50 * time.Millisecond

// An Outcome is what one commit has cost.
type Outcome struct {
	Requests, Lost int64
	// Verdict is the time from the poll to the agent's answer, which follows any revert.
	Verdict time.Duration
	// Reverted is the time from the poll to the revert, if there was one.
	Reverted time.Duration
	Status   *status.Status
}

func (s *Site) call(command string) *control.Reply {
	s.t.Helper()
	reply, err := control.Call(s.t.Context(), s.stateDir, model.Request{Command: command})
	s.must(err)
	return reply
}

// Push lays a document over the site, and asks a service steadily until the verdict has come.
func (s *Site) Push(layer, service string) (o Outcome) {
	s.t.Helper()
	s.repository.Write("layers/20-change/change.cue", "package topology\n\n"+layer+"\n")
	s.repository.Git("add", "--all")
	s.repository.Git("commit", "--quiet", "--allow-empty", "--message", "Change the site")
	var answered, lost atomic.Int64
	var clients sync.WaitGroup
	asking, stop := context.WithTimeout(s.t.Context(), 2*time.Minute)
	defer stop()
	clients.Go(func() {
		for ; asking.Err() == nil; time.Sleep(pace) {
			clients.Go(func() {
				if s.ask(service) == nil {
					answered.Add(1)
				} else {
					lost.Add(1)
				}
			})
		}
	})
	lab.Eventually(s.t, func() error {
		if answered.Load() < 5 {
			return fmt.Errorf("%s does not answer", service)
		}
		return nil
	})
	started := time.Now()
	s.call(model.SyncCommand)
	o.Verdict, o.Status = time.Since(started), s.call(model.StatusCommand).Status
	if held := o.Status.Held; held != nil && held.Reverted {
		o.Reverted = o.Status.Applied.Time.Sub(started)
	}
	stop()
	clients.Wait()
	o.Requests, o.Lost = answered.Load()+lost.Load(), lost.Load()
	return o
}

// Try pushes a harm, expects its verdict, and then takes it back.
func (s *Site) Try(h Harm) Outcome {
	s.t.Helper()
	before := s.call(model.StatusCommand).Status.Counters.Writes
	o := s.Push(h.Layer, h.Service)
	switch held := o.Status.Held; {
	case held == nil:
		s.t.Errorf("%s is not held: %+v", h.Field, o.Status.Conditions)
	case held.By != model.ByTrial || held.Reverted != h.IsReverted || !strings.Contains(held.Reason, h.Evidence):
		s.t.Errorf("%s: want %q, and reverted %t: %+v", h.Field, h.Evidence, h.IsReverted, held)
	case !h.IsReverted && (o.Lost > 0 || o.Status.Counters.Writes != before):
		s.t.Errorf("%s has cost %d requests and %d writes", h.Field, o.Lost, o.Status.Counters.Writes-before)
	default:
		s.await(h.Service)
	}
	s.repository.Remove("layers/20-change/change.cue")
	s.repository.Commit("Revert")
	if reply := s.call(model.SyncCommand); reply.Error != "" {
		s.t.Fatalf("the revert of %s: %s", h.Field, reply.Error)
	}
	return o
}
