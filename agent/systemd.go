package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// tellSystemd reports readiness, and then feeds the watchdog for as long as the
// agent is alive. It does not wait for git, whose outage must not hold up a boot.
func (a *agent) tellSystemd(ctx context.Context) {
	o, period := &a.observer, time.Second
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		period = min(period, limit/3)
	}
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	isReady, lastErr := false, error(nil)
	for {
		lines := []string{"STATUS=" + prose.Printable(o.headline())}
		if !isReady {
			lines = append(lines, daemon.SdNotifyReady)
		}
		if o.Alive() == nil {
			lines = append(lines, daemon.SdNotifyWatchdog)
		}
		sent, err := daemon.SdNotify(false, strings.Join(lines, "\n"))
		if !sent && err == nil {
			return
		}
		if err != nil && lastErr == nil {
			a.log.Warn("cannot notify systemd", "error", err)
		}
		isReady, lastErr = isReady || sent, err
		select {
		case <-ctx.Done():
			_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping) // the exit says the same
			return
		case <-ticker.C:
		}
	}
}

// headline is the agent's state in one line, for "systemctl status".
func (o *observer) headline() string {
	s, _ := o.brief()
	line := "nothing applied yet"
	if s.Applied != nil {
		line = "at " + s.Applied.Short()
	}
	for _, c := range s.Conditions {
		if (c.Severity == status.Error && c.Code != status.NothingApplied) || c.Code == status.CommitHeld {
			return fmt.Sprintf(`%s; %s: see "vipsmith status"`, line, c.Message)
		}
	}
	return line
}
