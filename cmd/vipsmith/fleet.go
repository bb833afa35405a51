package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/status/fleet"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// fleetFlags are those of "status --fleet".
type fleetFlags struct {
	own            *pflag.FlagSet
	sources        sourceFlags
	agents         fleet.Options
	wait, selector string
}

func newFleetFlags(parent *pflag.FlagSet) *fleetFlags {
	f := &fleetFlags{own: pflag.NewFlagSet("fleet", pflag.ContinueOnError)}
	f.sources.register(f.own)
	f.own.StringVar(&f.wait, "wait", "", "wait until every gateway holds this `COMMIT`, a hash or a name such as HEAD")
	f.own.StringVar(&f.selector, "gateway-selector", "", "ask only the gateways that match this label `SELECTOR`")
	f.own.StringVar(&f.agents.URL, "agent-url", fleet.DefaultURL, "each agent's `URL`, with {name}, {address} or {cluster} in it")
	durationFlag(f.own, &f.agents.Timeout, "agent-timeout", 5*time.Second, time.Millisecond, "how long to wait for one agent's answer")
	f.own.StringVar(&f.agents.TokenFile, "status-token-file", "", "`FILE` whose first line is the agents' token")
	f.own.StringVar(&f.agents.CAFile, "status-ca-file", "", "`FILE` of the CA certificates to trust for agents (default: the system's)")
	parent.AddFlagSet(f.own)
	return f
}

func (f *fleetFlags) refuseWithoutFleet() (err error) {
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name == "wait" {
			err = usageErrorf(`--wait needs --fleet; for this host alone, use "vipsmith sync --wait"`)
		} else if flag.Changed && err == nil {
			err = usageErrorf("--%s needs --fleet", flag.Name)
		}
	})
	return err
}

func (f *fleetFlags) run(ctx context.Context, format string, timeout time.Duration) error {
	// An unset variable in a CI job must not turn the wait off.
	if f.own.Changed("wait") && f.wait == "" {
		return usageErrorf("--wait is empty: name a commit")
	}
	selector, err := labels.Parse(f.selector)
	if err != nil {
		return usageErrorf("--gateway-selector: %v", err)
	}
	if err := fleet.CheckURL(f.agents.URL); err != nil {
		return usageErrorf("--agent-url: %v", err)
	}
	f.agents.InsecureHTTP = f.sources.options.InsecureHTTP
	client, err := fleet.NewClient(f.agents)
	if err != nil {
		return err
	}
	return f.sources.with(ctx, func(w *workspace) error {
		commit, err := w.moveTo(ctx, f.wait)
		if err != nil {
			return err
		}
		roster, incomplete := rosterOf(ctx, w)
		if roster == nil {
			return incomplete
		}
		survey, err := newSurvey(client, roster, selector)
		if err != nil {
			return err
		}
		report, verdict := askFleet(ctx, survey, commit, timeout)
		if verdict == nil {
			verdict = incomplete
		}
		return errors.Join(printAs(format, report), verdict)
	})
}

func newSurvey(client *fleet.Client, roster *compile.Roster, selector labels.Selector) (fleet.Survey, error) {
	survey := fleet.Survey{Client: client, Roster: roster}
	for _, gateway := range roster.Gateways {
		if selector.Matches(labels.Set(gateway.Labels())) {
			if err := client.Admits(gateway); err != nil {
				return survey, err
			}
			survey.Asked = append(survey.Asked, gateway)
		}
	}
	switch {
	case len(roster.Gateways) == 0:
		return survey, errors.New(`the topology has no gateways to ask: run "vipsmith status" on each host`)
	case len(survey.Asked) == 0:
		return survey, fmt.Errorf("no gateway matches --gateway-selector %q", selector)
	}
	return survey, nil
}

func askFleet(ctx context.Context, survey fleet.Survey, commit string, timeout time.Duration) (*fleet.Report, error) {
	if commit == "" {
		report := survey.Take(ctx, "")
		return report, report.Faults()
	}
	var waitingFor []string
	return survey.Await(ctx, commit, timeout, func(report *fleet.Report) {
		if lagging := report.At(fleet.Lagging); len(lagging) > 0 && !slices.Equal(lagging, waitingFor) {
			waitingFor = lagging
			fmt.Fprintf(os.Stderr, "waiting for %d of %s: %s\n", len(lagging), prose.Count(len(report.Gateways), "gateway"), prose.List(lagging))
		}
	})
}
