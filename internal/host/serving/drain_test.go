package serving_test

import (
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/host/serving"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

func TestADrainFollowsItsBackend(t *testing.T) {
	const api = `services: api: {vip: "192.0.2.9", ports: main: port: 80, backends: a: address: "10.0.0.1"}`
	renamed := strings.Replace(web, "web", "www", 1)
	for next, want := range map[string]string{
		web:     "web/a",
		renamed: "www/a",
		strings.Replace(renamed, "192.0.2.1", "192.0.2.2", 1):                            "www/a",
		strings.Replace(web, "{a:", "{first:", 1):                                        "web/first",
		strings.NewReplacer("10.0.0.1", "10.0.0.2", "10.0.0.2", "10.0.0.1").Replace(web): "web/a web/b",
		strings.Replace(web, "10.0.0.1", "10.0.0.7", 1):                                  "web/a",
		web + "\n" + strings.NewReplacer("api", "new", ".9", ".8").Replace(api):          "web/a",
		"": "web/a",
	} {
		drains := []model.Drain{{Service: "web", Backend: "a"}}
		var got []string
		for _, drain := range serving.FollowRenames(drains, fleettest.Plan(t, "any", web, api), fleettest.Plan(t, "any", next, api)) {
			got = append(got, drain.Target())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("after %s: %q, want %q", next, got, want)
		}
	}
}
