package explain

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// Agent is why a host's kernel differs from what the sources say.
type Agent struct {
	Commit      string       `json:"commit,omitzero"`
	Differences []Difference `json:"differences"`
}

// Difference is one such reason. Without a frontend, it concerns the whole host.
type Difference struct {
	Kind     string `json:"kind"`
	Frontend string `json:"frontend,omitzero"`
	Backend  string `json:"backend,omitzero"`
	Message  string `json:"message"`
}

// AddAgent adds what the host's agent says. sameSources tells whether the commit
// that it applied has the documents that the report explains.
func (r *Report) AddAgent(s *status.Status, sameSources bool) {
	l := live{Status: s, agent: &Agent{Differences: []Difference{}}}
	l.addCommits(sameSources)
	l.addHost()
	var frontends []string
	for _, o := range r.Objects {
		for _, group := range o.Hosts {
			for _, frontend := range group.Frontends {
				frontends = append(frontends, regexp.QuoteMeta(frontend.Frontend))
				l.addFrontend(o.subject, frontend)
			}
		}
		if o.subject.showsTraffic() {
			l.addRouters(o.subject)
		}
	}
	l.addDrift(frontends)
	r.Agent = l.agent
}

type live struct {
	*status.Status
	agent *Agent
	// frontend and backend are those that a difference is about.
	frontend, backend string
}

func (l live) add(kind, format string, args ...any) {
	l.agent.Differences = append(l.agent.Differences, Difference{kind, l.frontend, l.backend, fmt.Sprintf(format, args...)})
}

func because(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}

func commitName(c model.Commit) string {
	if c.Subject == "" {
		return c.Commit
	}
	return fmt.Sprintf("%.12s %q", c.Commit, c.Subject)
}

func (l live) addCommits(sameSources bool) {
	if l.Applied == nil {
		l.add("commit", "the agent has applied nothing yet")
		return
	}
	l.agent.Commit = l.Applied.Commit
	if !sameSources {
		l.add("commit", "the agent runs %s from %s, which is not what is explained here", commitName(*l.Applied), prose.List(l.Sources))
	}
}

// kinds are those of the conditions that are about the host as a whole.
var kinds = map[status.Code]string{
	status.CommitRejected: "rejected", status.CommitHeld: "hold", status.OnHold: "hold", status.SourceUnreadable: "source",
	status.DryRun: "dry-run", status.HandedOver: "handover", status.NotConverged: "failure", status.RouterFault: "failure",
}

func (l live) addHost() {
	// An agent of an earlier release sends none.
	for _, c := range status.Conditions(l.Status) {
		if kind := kinds[c.Code]; kind != "" {
			l.add(kind, "%s%s", c.Message, because(strings.Join(slicesx.Map(c.Lines(l.Time), strings.TrimSpace), "; ")))
		}
	}
}

func (l live) addDrift(frontends []string) {
	if l.Drift == nil {
		return
	}
	l.add("drift", "%s ago the agent found %s in the kernel that it had not made", l.Age(l.Drift.Time), prose.Count(l.Drift.Count, "change"))
	for _, frontend := range frontends {
		// Port 80 must not match port 8080.
		mentions := regexp.MustCompile(frontend + `($|\D)`)
		for _, operation := range l.Drift.Operations {
			if mentions.MatchString(operation) {
				l.add("drift", "to undo it: %s", operation)
			}
		}
	}
}

func (l live) addFrontend(s subject, planned Frontend) {
	l.frontend = planned.Frontend
	i := slices.IndexFunc(l.Services, func(service status.Service) bool { return service.Frontend == planned.Frontend })
	if i < 0 {
		l.add("plan", "it is not in the plan that the agent runs")
		return
	}
	service := l.Services[i]
	if !service.Quorum {
		l.add("quorum", "the healthy backends are below the quorum")
	}
	expected := map[string]Backend{}
	for _, backend := range planned.Backends {
		if backend.Weight != nil {
			expected[backend.Name] = backend
		}
	}
	for _, backend := range service.Backends {
		if s.coversBackend(backend.Name) {
			l.addBackend(service.Name, backend, expected[backend.Name])
			delete(expected, backend.Name)
		}
	}
	for _, leaving := range service.Leaving {
		l.add("drain", "%s is removed, and stays for its %s", leaving.Address, prose.Count(int(leaving.Connections), "open connection"))
	}
	for _, backend := range planned.Backends {
		if expected[backend.Name].Weight != nil {
			l.backend = backend.Name
			l.add("plan", "it is not in the plan that the agent runs")
		}
	}
}

func (l live) addBackend(service string, running status.Backend, planned Backend) {
	l.backend = running.Name
	if planned.Weight == nil {
		l.add("plan", "only the plan that the agent runs has it, at %s", running.Address)
	} else if *planned.Weight != running.Weight {
		l.add("plan", "it has weight %d in the plan that the agent runs", running.Weight)
	}
	if h := running.Health; h != nil && h.State != model.Up {
		l.add("health", "its health has been %s for %s%s", h.State, l.Age(h.Since), because(h.LastError))
	}
	if running.Drained {
		i := slices.IndexFunc(l.Drains, func(d model.Drain) bool {
			return d.Address == running.Address.Addr() || (d.Service == service && d.Backend == running.Name)
		})
		if i < 0 {
			l.add("drain", "an operator drained it")
		} else {
			l.add("drain", "an operator drained it %s ago%s", l.Age(l.Drains[i].Since), because(l.Drains[i].Reason))
		}
	}
	if running.Fallback && running.Serving && planned.Absent == isFallback {
		l.add("quorum", "it serves as the fallback")
	}
}

func (l live) addRouters(s subject) {
	for _, router := range l.Routers {
		if !slices.Contains(router.Services, s.name()) {
			continue
		}
		if code, problem := router.Trouble(); code == status.RouterFault {
			l.add("vrrp", "%s vrid %d does not hold its VIPs: %s", router.Family, router.VRID, problem)
		} else if router.ByTracker {
			l.add("vrrp", "%s vrid %d has given its VIPs up: %s", router.Family, router.VRID, router.Fault)
		} else if router.Role != model.Master {
			l.add("vrrp", "this host is a backup for %s vrid %d, so it does not hold the VIPs", router.Family, router.VRID)
		}
		if reasons := router.Reasons(); len(reasons) > 0 {
			l.add("election", "%s vrid %d: %s", router.Family, router.VRID, strings.Join(reasons, "; "))
		}
	}
	for _, tracked := range l.Tracked {
		for _, tracker := range tracked.Trackers {
			if tracked.Service == s.name() {
				l.add("election", "%s", tracker)
			}
		}
	}
}
