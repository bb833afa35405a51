package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

func (e *exam) askAgent(ctx context.Context) {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	e.agent, e.agentErr = control.AskStatus(ctx, e.StateDir)
}

// agentServes reports whether an agent runs, and changes the kernel.
func (e *exam) agentServes() bool { return e.agent != nil && !e.agent.DryRun }

func (e *exam) checkAgent() {
	switch {
	case errors.Is(e.agentErr, control.ErrNoAgent):
		e.add(OK, "not running with the state directory %s", e.StateDir)
	case e.agentErr != nil && os.Geteuid() != 0 && (!e.account.isCaller() || errors.Is(e.stateErr, fs.ErrPermission)):
		e.skip("%v", e.agentErr)
	case e.agentErr != nil:
		e.fail("%v", e.agentErr).fix("read its log, and restart it")
	default:
		e.checkConditions(e.agent)
		if len(e.sources) > 0 && (e.agent.Host != e.Host || !slices.Equal(e.agent.Sources, e.sources)) {
			e.warn("it runs with other settings: as %q, from %s", e.agent.Host, prose.List(e.agent.Sources)).
				fix("restart it if the settings have changed, or else give doctor the agent's flags")
		}
		if e.agent.Applied == nil {
			e.otherwiseOK("running, with no commit yet")
		} else {
			e.otherwiseOK("running, at %s", e.agent.Applied.Short())
		}
	}
}

// checkConditions leaves out those that are about the backends, and what has passed.
func (e *exam) checkConditions(s *status.Status) {
	// An agent of an earlier release sends none.
	for _, c := range status.Conditions(s) {
		var finding *Finding
		switch {
		case c.Severity == status.Info, slices.Contains([]status.Code{status.ServiceDown, status.ServiceDegraded, status.Drained, status.NoMaster, status.NothingApplied, status.Applying, status.Drifted}, c.Code):
			continue
		case c.Severity == status.Error && c.Code != status.CommitHeld:
			finding = e.fail("%s", c.Message)
		default:
			finding = e.warn("%s", c.Message)
		}
		finding.list(c.Lines(s.Time)).fix("%s", c.Fix)
		switch c.Code {
		case status.OnHold:
			finding.run(e.resume())
		case status.HandedOver:
			finding.run(e.resume("--handover"))
		}
	}
}

func (e *exam) resume(flags ...string) string {
	return shell(append([]string{"vipsmith", "resume", "--state-dir", realPath(e.StateDir)}, flags...)...)
}
