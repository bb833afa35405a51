package rollout

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/fleet"
	"github.com/vipsmith/vipsmith/render"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// gatewayWith takes commits as NAME@AGE, newest first. Only "old" has passed.
func gatewayWith(t *testing.T, commits string) (fleet.Gateway, *evidence) {
	s := &status.Summary{Time: noon, Converged: true, Rollout: &status.Rollout{Exact: true}}
	for text := range strings.FieldsSeq(commits) {
		name, age, _ := strings.Cut(text, "@")
		length, err := time.ParseDuration(age)
		if err != nil {
			t.Fatal(err)
		}
		s.Rollout.History = append(s.Rollout.History, model.Commit{Commit: name, Time: noon.Add(-length)})
	}
	s.Applied = &s.Rollout.History[0]
	return fleet.Gateway{Name: "a", Summary: s}, newEvidence(func(commit string) bool { return commit == "old" })
}

func TestAStopCountsUnlessItBeganUnderACommitThatHasPassed(t *testing.T) {
	for commits, want := range map[string]stage{
		"new@2m old@1h":                 failed,
		"new@1s old@1h":                 done,
		"new@1s bad@2m old@1h":          waiting,
		"new@1s bad@30s old@1h":         done,
		"new@1s old@3s bad@2m old@1h":   waiting,
		"new@1s old@40s bad@2m old@1h":  done,
		"new@1s old@10m bad@20m old@1h": done,
	} {
		g, e := gatewayWith(t, commits)
		g.Summary.Conditions = []status.Condition{{Code: status.ServiceStopped, Details: []status.Line{{Subject: "web", Since: noon.Add(-time.Minute)}}}}
		if got, reason := e.stageOf(g, nil); got != want {
			t.Errorf("%s: got stage %d (%s), want %d", commits, got, reason, want)
		}
	}
}

func TestAVIPIsExcusedOnlyForAFaultThatIsOlderThanTheRollout(t *testing.T) {
	address := netip.MustParseAddr("192.0.2.100")
	for _, c := range []struct {
		commits string
		before  fleet.VIPState
		want    stage
	}{
		{"old@1h", fleet.SeveralMasters, done},
		{"bad@30s old@1h", fleet.SeveralMasters, done},
		{"bad@2m old@1h", fleet.SeveralMasters, failed},
		{"old@1h", fleet.OneMaster, failed},
		{"old@1h", fleet.Absent, failed},
	} {
		g, e := gatewayWith(t, c.commits)
		g.Summary.Routers = []status.Router{{RouterStatus: model.RouterStatus{VIPs: []render.Address{{IP: address}}, Since: noon.Add(-time.Minute)}}}
		e.noteBefore(&fleet.Report{Gateways: []fleet.Gateway{g}, VIPs: []fleet.VIP{{Address: address, State: c.before}}}, nil)
		if got := e.stageOfVIP(fleet.VIP{Address: address, State: fleet.SeveralMasters}, noon, 0); got != c.want {
			t.Errorf("%s, %s before: got stage %d, want %d", c.commits, c.before, got, c.want)
		}
	}
}
