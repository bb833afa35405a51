package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/prose"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/topology"
)

// Version is the format version of Report.
const Version = 1

// Report is the fleet at one moment.
type Report struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	// Commit is the one that was waited for.
	Commit   string    `json:"commit,omitzero"`
	Gateways []Gateway `json:"gateways"`
	VIPs     []VIP     `json:"vips"`
}

// Gateway is one agent's answer, or the reason that there is none.
type Gateway struct {
	Name    string `json:"name"`
	Cluster string `json:"cluster"`
	URL     string `json:"url"`
	Error   string `json:"error,omitzero"`
	// Progress is set if a commit was waited for.
	Progress Progress        `json:"progress,omitzero"`
	Summary  *status.Summary `json:"summary"`
}

// Survey is a question to some of a topology's gateways.
type Survey struct {
	Client *Client
	Roster *compile.Roster
	// Asked are those of the roster's gateways that are asked.
	Asked []*topology.Gateway
}

// mostAtOnce stays under the 256 descriptors that macOS gives a process.
const mostAtOnce = 200

// Take asks the gateways side by side.
func (s Survey) Take(ctx context.Context) *Report { return s.take(ctx, "") }

func (s Survey) take(ctx context.Context, commit string) *Report {
	report := &Report{Version: Version, Commit: commit, Gateways: make([]Gateway, len(s.Asked))}
	var askers errgroup.Group
	askers.SetLimit(mostAtOnce)
	for i, gateway := range s.Asked {
		askers.Go(func() error {
			g := Gateway{Name: gateway.Name, Cluster: gateway.Cluster, URL: expand(s.Client.options.URL, gateway)}
			var err error
			if g.Summary, err = s.Client.ask(ctx, gateway, commit); err != nil {
				g.Error = err.Error()
			}
			report.Gateways[i] = g
			return nil
		})
	}
	_ = askers.Wait() // each keeps its own error
	report.Time, report.VIPs = time.Now(), vipsOf(s.Roster, report.Gateways)
	return report
}

// A condition is something that sets a gateway apart from one that is simply well.
type condition struct {
	// word stands in the table, and detail below it.
	word, detail string
	// isFault is false for what an operator has ordered.
	isFault bool
}

func (g Gateway) conditions() (all []condition) {
	s := g.Summary
	if s == nil {
		return []condition{{"no answer", g.Error, true}}
	}
	add := func(holds bool, c condition) {
		if holds {
			all = append(all, c)
		}
	}
	if s.LastAttempt != nil && s.LastAttempt.Error != "" {
		add(true, condition{"source unreadable", s.LastAttempt.Error, true})
	}
	if r := s.Rejected; r != nil {
		add(true, condition{"rejected " + r.Short(), cmp.Or(r.Diagnostics.String(), r.Reason), true})
	}
	if h := s.Held; h != nil {
		add(true, condition{"held " + h.Short(), h.Reason, h.By == status.ByGuard || h.By == status.ByRewind || h.By == status.ByDisk})
	} else if s.Hold != nil {
		add(true, condition{"on hold", s.Hold.Reason, false})
	}
	add(s.Applied == nil, condition{"nothing applied", "", true})
	add(s.Rollout != nil && s.Rollout.NoGit, condition{"no git", "its sources are directories, which have no commits to wait for", false})
	add(s.DryRun, condition{"dry run", "", false})
	add(len(s.Failures) > 0, condition{"not converged", strings.Join(s.Failures[:min(len(s.Failures), mostLines)], "\n"), true})
	add(s.HandedOver, condition{"handed over", "", false})
	var drained []string
	for _, drain := range s.Drains {
		drained = append(drained, drain.Target())
	}
	add(len(drained) > 0, condition{prose.Count(len(drained), "drain"), prose.List(drained), false})
	add(s.NotServing.Count > 0, condition{prose.Count(s.NotServing.Count, "service") + " down", "no backend serves " + listed(s.NotServing, 8), false})
	return all
}

// Faults names what needs a person. Backends and an operator's own orders do not count.
func (r *Report) Faults() error {
	var faulty []string
	for _, g := range r.Gateways {
		for _, c := range g.conditions() {
			if c.isFault {
				faulty = append(faulty, g.Name)
				break
			}
		}
	}
	var faults []string
	if len(faulty) > 0 {
		faults = append(faults, fmt.Sprintf("%d of %s in trouble: %s", len(faulty), prose.Count(len(r.Gateways), "gateway"), prose.List(faulty)))
	}
	return joined(append(faults, r.vipFaults(NoMaster, SeveralMasters, ForeignMaster, Absent)...))
}

func joined(faults []string) error {
	if len(faults) == 0 {
		return nil
	}
	return errors.New(prose.Printable(strings.Join(faults, "; ")))
}
