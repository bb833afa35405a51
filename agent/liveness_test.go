package agent

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vipsmith/vipsmith/internal/dataplane"
	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/internal/status"
)

func TestHealthzFailsOnlyWhileTheLoopIsStuck(t *testing.T) {
	// With no plan and no resync, the loop needs no kernel.
	config := Config{Host: "gw", Sources: []string{t.TempDir()}, Resync: 1000 * time.Hour}.withDefaults()
	synctest.Test(t, func(t *testing.T) {
		poller := newPoller(config, &heap{})
		a := &agent{
			config: config, log: config.Logger, poller: poller, tasks: make(chan func(context.Context)),
			dataplane: &dataplane.Dataplane{}, monitor: health.NewMonitor(health.Options{}), applied: &state.Applied{}, failover: &failover{},
		}
		defer a.monitor.Close()
		go a.loop(t.Context())
		expect := func(path string, want int) {
			t.Helper()
			response := httptest.NewRecorder()
			server := status.NewServer(observer{a}, status.MetricOptions{ApplyTime: status.NewApplyTime()})
			if server.Handler.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil)); response.Code != want {
				t.Errorf("%s: %d %s, want %d", path, response.Code, response.Body, want)
			}
		}
		time.Sleep(2 * stuckAfter)
		expect("/healthz", http.StatusOK)
		expect("/readyz", http.StatusServiceUnavailable)

		release := make(chan struct{})
		a.tasks <- func(context.Context) { <-release }
		time.Sleep(stuckAfter + time.Second)
		expect("/healthz", http.StatusServiceUnavailable)
		expect("/status", http.StatusOK)
		close(release)
		synctest.Wait()
		expect("/healthz", http.StatusOK)
	})
}
