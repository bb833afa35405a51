package status

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
)

func TestEachTroubleGivesItsConditionAndNoOther(t *testing.T) {
	now, commit := time.Unix(1e9, 0), model.Commit{Commit: "0123456789abcdef"}
	stranger := model.Sighting{Address: netip.MustParseAddr("192.0.2.9"), At: now}
	down := &model.CheckStatus{State: model.Down}
	for want, trouble := range map[string]func(*Status){
		"":                         func(*Status) {},
		"error agent-stuck":        func(s *Status) { s.Stuck = "for 3m" },
		"error source-unreadable":  func(s *Status) { s.LastAttempt = &model.Attempt{Error: "refused", Failures: 1} },
		"error commit-rejected":    func(s *Status) { s.Rejected = &model.Rejection{Commit: commit, Reason: "unsigned"} },
		"error commit-held":        func(s *Status) { s.Held = &model.Held{Commit: commit, By: model.ByGuard} },
		"order commit-held":        func(s *Status) { s.Held = &model.Held{Commit: commit, By: model.ByRollback} },
		"error nothing-applied":    func(s *Status) { s.Applied, s.Converged = nil, false },
		"info history-rewritten":   func(s *Status) { s.Rewritten = &commit },
		"error not-converged":      func(s *Status) { s.Failures, s.Converged = []string{"no IPVS"}, false },
		"warning applying":         func(s *Status) { s.Converged = false },
		"warning needs-attention":  func(s *Status) { s.Warnings = []string{"a sysctl"} },
		"warning pods-unfollowed":  func(s *Status) { s.Endpoints = []model.EndpointsStatus{{Service: "a/b", Error: "forbidden"}} },
		"warning drift":            func(s *Status) { s.Drift = &model.Drift{Time: now, Count: 1} },
		"info drift":               func(s *Status) { s.Drift = &model.Drift{Time: now.Add(-recently), Count: 1} },
		"info dry-run":             func(s *Status) { s.DryRun, s.Services[0].Backends = true, nil },
		"info foreign-services":    func(s *Status) { s.Foreign = []string{"tcp 192.0.2.7:80"} },
		"error router-fault":       func(s *Status) { s.Routers[0].Role, s.Routers[0].Fault = model.Fault, "eth0 is down" },
		"warning no-master":        func(s *Status) { s.Routers[0].Role = model.Backup },
		"warning strange-adverts":  func(s *Status) { s.Routers[0].LastForeign = stranger },
		"outage service-down":      func(s *Status) { s.Services[0].Backends = []Backend{{Weight: 1, Health: down}} },
		"warning service-degraded": func(s *Status) { s.Services[0].Backends[1] = Backend{Weight: 1, Health: down} },
		"order on-hold":            func(s *Status) { s.Hold = &model.Hold{} },
		"order handed-over":        func(s *Status) { s.HandedOver = true },
		"order drained": func(s *Status) {
			s.Drains, s.Services[0].Backends[1] = []model.Drain{{}}, Backend{Weight: 1, Drained: true, Health: down}
		},
		"outage service-down, error agent-stuck, order on-hold": func(s *Status) { s.Hold, s.Stuck, s.Services[0].Backends = &model.Hold{}, "for 3m", nil },
	} {
		s := &Status{
			Time: now, Applied: &commit, Converged: true, Routers: []Router{{RouterStatus: model.RouterStatus{Role: model.Master}}},
			Services: []Service{{Name: "web", Quorum: true, Backends: []Backend{{Weight: 1, Serving: true}, {Weight: 1, Serving: true}}}},
		}
		trouble(s)
		var got []string
		for _, c := range Conditions(s) {
			got = append(got, fmt.Sprint(c.Severity, " ", c.Code))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAConditionOfManyServicesStaysShort(t *testing.T) {
	s := &Status{Applied: &model.Commit{}, Converged: true}
	for i := range 5000 {
		s.Services = append(s.Services, Service{Name: fmt.Sprint("s", i)})
	}
	if c := Conditions(s)[0]; c.Count != 5000 || c.Message != "5000 services are not serving" || len(c.Details) > model.MaxListed+1 || len(c.Subject) > 200 {
		t.Errorf("%q counts %d, with %d details and a subject of %d bytes", c.Message, c.Count, len(c.Details), len(c.Subject))
	}
}
