//go:build kernel

package installed

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// The stages share their machines, which take an emulated guest long to set up.
func TestThePackageFromInstallationToRemoval(t *testing.T) {
	s := newSite(t)
	defer s.logJournalsOnFailure()
	for _, stage := range []struct {
		name string
		run  func()
	}{
		{"the tutorial", s.followTutorial},
		{"installing starts nothing", s.checkIdleInstallation},
		{"root's commands do not lock the service out", s.checkVisitsOfRoot},
		{"every feature works under the unit", s.checkFeatures},
		{"the agent has only the unit's privileges", s.checkPrivileges},
		{"the watchdog restarts a frozen agent", s.checkWatchdog},
		{"an upgrade and a removal lose no request", s.checkUpgradeAndRemoval},
	} {
		started := time.Now()
		stage.run()
		t.Logf("%s: %.0fs", stage.name, time.Since(started).Seconds())
	}
}

func (s *site) followTutorial() {
	for _, step := range readTutorial(s.t) {
		onEach := func() error {
			failures := make([]error, len(step.hosts))
			var running sync.WaitGroup
			for i, host := range step.hosts {
				running.Go(func() { failures[i] = step.runOn(s.machines[host]) })
			}
			running.Wait()
			return errors.Join(failures...)
		}
		if step.sample == "" {
			must(s.t, onEach())
		} else {
			// A reader is slower than an election or a first probe.
			lab.Eventually(s.t, onEach)
		}
	}
	s.awaitHolder(s.gw1, s.gw2, webVIP)
}

// runOn starts in the directory where the machine's last step ended, as a terminal would.
func (s step) runOn(m *lab.Machine) error {
	output, err := m.Try("lab", `[ ! -e ~/.cwd ] || cd "$(<~/.cwd)"`+"\n"+s.script+"pwd >~/.cwd")
	exit := 0
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		exit = failure.ExitCode()
	} else if err != nil {
		return err
	}
	if exit != s.exit {
		return fmt.Errorf("tutorial.md:%d on %s: exit status %d, want %d:\n%s", s.line, m.Name, exit, s.exit, output)
	}
	if err := resembles(output, s.sample); err != nil {
		return fmt.Errorf("tutorial.md:%d on %s: %w", s.line, m.Name, err)
	}
	return nil
}
