package health

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

func TestLogIsNotFlooded(t *testing.T) {
	for name, test := range map[string]struct {
		wanted       []model.Watch
		lines        int
		first, final string
	}{
		"new targets come up": {quietWatches(500, topology.Check{}, model.Unknown), 0, "", ""},
		"targets recover":     {quietWatches(500, topology.Check{}, model.Down), linesPerWindow + 1, `INFO msg="backend is up"`, "up=480 down=0"},
		"targets fail":        {quietWatches(500, topology.Check{Expect: "("}, model.Up), linesPerWindow + 1, `WARN msg="backend is down"`, "up=0 down=480"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var output strings.Builder
				startMonitor(t, Options{Logger: slog.New(slog.NewTextHandler(&output, nil))}, test.wanted...)
				time.Sleep(logWindow + time.Second)
				synctest.Wait()
				text := strings.TrimSpace(output.String())
				if strings.Count(text, "msg=") != test.lines || !strings.Contains(text, test.first) || !strings.HasSuffix(text, test.final) {
					t.Errorf("want %d lines, with %q and then %q; got\n%s", test.lines, test.first, test.final, text)
				}
			})
		})
	}
}
