package prometheus

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	program, err := exec.LookPath("promtool")
	if err != nil {
		program, err = exec.LookPath("../../.tools/bin/promtool")
	}
	if err != nil {
		lab.CannotRun(t, "promtool is missing: run scripts/install-promtool")
	}
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Errorf("promtool %q: %v\n%s", args, err, output)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	// The test cache sees only the files that this process reads.
	for _, file := range []string{"prometheus.yml", "alerts.yml", "alerts_test.yml"} {
		read(t, file)
	}
	promtool(t, "check", "config", "prometheus.yml")
	promtool(t, "test", "rules", "alerts_test.yml")
}

func TestDashboardQueriesParse(t *testing.T) {
	group := ruleGroup{Name: "dashboard"}
	for i, q := range dashboardQueries(t) {
		group.Rules = append(group.Rules, rule{Record: "query" + strconv.Itoa(i), Expr: q.expression})
	}
	text, err := yaml.Marshal(ruleFile{[]ruleGroup{group}})
	must(t, err)
	file := filepath.Join(t.TempDir(), "dashboard.yml")
	must(t, os.WriteFile(file, text, 0o600))
	promtool(t, "check", "rules", file)
}
