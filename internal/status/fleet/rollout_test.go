package fleet

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
)

func TestAWaitEndsOnlyWithAVerdict(t *testing.T) {
	now := time.Now()
	commit := model.Commit{Commit: "abcd1234", Time: now.Add(-time.Second)}
	old := model.Commit{Commit: commit.Commit, Time: now.Add(-time.Minute)}
	applied, fetched := status.Rollout{Fetched: true, Applied: true, Exact: true}, status.Rollout{Fetched: true}
	held := &model.Held{Commit: commit, By: model.ByTrial, Reason: "a typo"}
	stoppedAt := func(when time.Time) []status.Service {
		return []status.Service{{Name: "web", Frontend: "tcp 192.0.2.100:80", Stopped: when}}
	}
	const stopped = "is not rolled out: stopped: a; on a, 1 service served, and has stopped: web (web: tcp 192.0.2.100:80: "
	for name, c := range map[string]struct {
		status  status.Status
		rollout status.Rollout
		want    string
	}{
		"applied":                   {status.Status{Applied: &commit}, applied, ""},
		"a service that never ran":  {status.Status{Applied: &commit, Services: stoppedAt(time.Time{})}, applied, ""},
		"on trial":                  {status.Status{Applied: &commit, Trial: &model.Trial{Phase: model.Proving}}, applied, "gave up after --timeout 1ns: lagging: a"},
		"perhaps not to blame":      {status.Status{Applied: &old, Held: held, Trial: &model.Trial{Phase: model.Reverting}}, fetched, "gave up after --timeout 1ns: lagging: a"},
		"held":                      {status.Status{Applied: &old, Held: held}, fetched, "refused: a; on a, abcd1234 is held (trial: a typo)"},
		"stopped since":             {status.Status{Applied: &commit, Services: stoppedAt(now)}, applied, stopped},
		"stopped, and may recover":  {status.Status{Applied: &commit, Services: stoppedAt(now.Add(-time.Hour))}, applied, "gave up after --timeout 1ns: lagging: a; on a, 1 service served"},
		"stopped, and is no better": {status.Status{Applied: &old, Services: stoppedAt(now.Add(-time.Hour))}, applied, stopped},
	} {
		s := &c.status
		s.Version, s.Host, s.Time, s.Converged = status.Version, "a", now, true
		s.Conditions = status.Conditions(s)
		summary := s.Summary()
		summary.Rollout = &c.rollout
		survey := surveyOf(t, oneGateway, time.Minute, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(summary) })
		_, err := survey.Await(t.Context(), commit.Commit, time.Nanosecond, func(*Report) {})
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
