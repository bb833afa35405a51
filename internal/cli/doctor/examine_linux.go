package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vipsmith/vipsmith/internal/host/state"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/render"
)

// exam is one run of the checks, with what the earlier ones have learnt.
type exam struct {
	Settings
	unit    unit
	account account
	// saved is empty if stateErr is set, and agent nil if agentErr is.
	saved    *state.Saved
	stateErr error
	agent    *status.Status
	agentErr error
	// sources names those of the settings, without credentials.
	sources []string
	// plan is the source's, or else the last good one, or else nil.
	plan    *render.HostPlan
	network *network

	check    string
	findings []*Finding
}

// Examine runs every check. It fails only if the context ends.
func Examine(ctx context.Context, settings Settings) (*Report, error) {
	e := &exam{Settings: settings}
	var err error
	// With --agent-user, the agent is not the unit's.
	if e.User == "" {
		e.unit = readUnit()
	}
	if e.account, err = findAccount(cmp.Or(e.User, e.unit.user())); err != nil {
		e.Findings = append(e.Findings, Finding{
			Result: Failure, Message: fmt.Sprintf("there is no user %q to run the agent, so the files are checked for you", cmp.Or(e.User, e.unit.user())),
			Fix: "create that user, or name the right one with --agent-user",
		})
		e.account, _ = findAccount("") // the caller needs no entry
	}
	if e.saved, e.stateErr = state.Peek(e.StateDir).Load(); e.stateErr != nil {
		e.saved = &state.Saved{Records: model.Records{Owned: new(model.Owned)}}
	}
	e.askAgent(ctx)
	e.run(ctx, "settings", e.checkSettings)
	e.run(ctx, "source", e.checkSource)
	// A fetch can be slow, and the roles must be as recent as the addresses.
	if e.agent != nil {
		e.askAgent(ctx)
	}
	if e.network, err = readNetwork(ctx); err == nil {
		defer e.network.close()
	}
	onNetwork := func(check func(context.Context)) func(context.Context) {
		return func(ctx context.Context) {
			if e.network == nil {
				e.skip("cannot read the network: %v", err)
			} else if e.hasPlan() {
				check(ctx)
			}
		}
	}
	e.run(ctx, "privileges", e.checkPrivileges)
	e.run(ctx, "files", e.checkFiles)
	e.run(ctx, "listen", e.checkListen)
	e.run(ctx, "state", e.checkState)
	e.run(ctx, "modules", e.checkModules)
	e.run(ctx, "ipvs", e.checkIPVS)
	e.run(ctx, "sysctls", onNetwork(e.checkSysctls))
	e.run(ctx, "interfaces", onNetwork(e.checkInterfaces))
	e.run(ctx, "backends", onNetwork(e.checkBackends))
	e.run(ctx, "vips", onNetwork(e.checkVIPs))
	e.run(ctx, "exposure", onNetwork(e.checkExposure))
	e.run(ctx, "keepalived", e.checkKeepalived)
	e.run(ctx, "kube-proxy", e.checkKubeProxy)
	e.run(ctx, "ipvsadm", e.checkIPVSAdm)
	e.run(ctx, "agent", e.checkAgent)
	e.run(ctx, "upgrade", onNetwork(e.checkUpgrade))
	if ctx.Err() != nil {
		return nil, fmt.Errorf("interrupted: %w", context.Cause(ctx))
	}
	report := &Report{Version: formatVersion, Host: e.Host}
	for _, finding := range e.findings {
		report.Findings = append(report.Findings, *finding)
	}
	return report, nil
}

func (e *exam) run(ctx context.Context, name string, check func(context.Context)) {
	e.check = name
	check(ctx)
}

func (e *exam) checkSettings(context.Context) {
	for _, finding := range e.Findings {
		finding.Check = e.check
		e.findings = append(e.findings, &finding)
	}
	e.otherwiseOK("from %s, for the user %s", e.Origin, e.account.name)
}

// hasPlan skips the present check if there is none.
func (e *exam) hasPlan() bool {
	if e.plan == nil {
		e.skip("this host has no plan to check against")
	}
	return e.plan != nil
}

func (e *exam) add(result Result, format string, args ...any) *Finding {
	finding := &Finding{Check: e.check, Result: result, Message: fmt.Sprintf(format, args...)}
	e.findings = append(e.findings, finding)
	return finding
}

func (e *exam) fail(format string, args ...any) *Finding { return e.add(Failure, format, args...) }
func (e *exam) warn(format string, args ...any) *Finding { return e.add(Warning, format, args...) }
func (e *exam) skip(format string, args ...any) *Finding { return e.add(Skipped, format, args...) }

// otherwiseOK gives the present check a finding if it has none.
func (e *exam) otherwiseOK(format string, args ...any) {
	if n := len(e.findings); n == 0 || e.findings[n-1].Check != e.check {
		e.add(OK, format, args...)
	}
}

const runAsRoot = "run doctor as root"

func (f *Finding) fix(format string, args ...any) *Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

func (f *Finding) run(command string) { f.Command = command }

// list keeps the first few lines as the details.
func (f *Finding) list(lines []string) *Finding {
	const most = 10
	if f.Details = lines; len(lines) > most {
		f.Details = slices.Concat(lines[:most-1], []string{fmt.Sprintf("and %d more", len(lines)-most+1)})
	}
	return f
}

// distinct keeps the first of equal items.
func distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}
