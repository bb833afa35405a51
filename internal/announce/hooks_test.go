package announce

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestHooksHearEachRoleOnceThroughRenames(t *testing.T) {
	var heard []string
	hooks := &Hooks{Log: slog.New(slog.DiscardHandler), Run: func(_ context.Context, _, environment []string) error {
		heard = append(heard, strings.NewReplacer("VIPSMITH_ROLE=", "", "VIPSMITH_SERVICE=", "").Replace(environment[0]+" "+environment[1]))
		return nil
	}}
	tell := func(want, name string, role model.Role, services ...string) {
		t.Helper()
		holdings := []model.Holding{{Name: name, Role: role, VIPs: []render.Address{{IP: netip.MustParseAddr("192.0.2.1")}}}}
		for _, service := range services {
			holdings[0].Hooks = append(holdings[0].Hooks, topology.Hook{Service: service, Name: "notify", Timeout: topology.Duration(time.Minute)})
		}
		heard = nil
		hooks.follow(holdings[:min(1, len(name))])
		hooks.Wait(time.Minute)
		if got := strings.Join(heard, ", "); got != want {
			t.Errorf("the hooks heard %q, want %q", got, want)
		}
	}
	tell("", "pool p", "", "web")
	tell("master web", "pool p", model.Master, "web")
	tell("", "pool q", "", "web")
	tell("", "pool q", model.Master, "web")
	tell("master db", "pool q", model.Master, "web", "db")
	tell("backup web, backup db", "pool q", model.Backup, "web", "db")
	tell("stop web, stop db", "", "")
}
