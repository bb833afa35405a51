//go:build kernel

package installed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func (s *site) checkUpgradeAndRemoval() {
	const table = "ipvsadm -Sn | sort; nft list table inet vipsmith"
	m := s.gw1
	s.awaitConverged(s.gw2)
	finish := s.keepAsking()
	before, started := m.Shell(table), s.awaitConverged(m).Started

	// To dpkg, installing the same version again is an upgrade like any other.
	transitions := s.transitions(s.gw2)
	m.Shell("dpkg -i " + packageFile)
	s.awaitMaster(m)
	if now := s.transitions(s.gw2); now != transitions {
		s.t.Fatalf("the upgrade moved a VIP: the peer has made %d transitions, after %d", now, transitions)
	}
	if after := s.awaitConverged(m); !after.Started.After(started) || after.Counters.Writes != 0 {
		s.t.Fatalf("the agent of %s is now one of %s, with %d writes: want a new one, with none", started, after.Started, after.Counters.Writes)
	}
	s.checkRestartRaisesNoAlert(m)
	s.expect(m, property+"UnitFileState", "enabled")

	m.Shell("dpkg --remove vipsmith")
	s.awaitHolder(s.gw2, s.gw1, webVIP, directVIP)
	s.expect(m, property+"LoadState,ActiveState; find /etc/systemd -name 'vipsmith*'", "not-found\ninactive")
	m.Shell("test -s /var/lib/vipsmith/owned.json -a -s /etc/vipsmith/agent.env")

	m.Shell("dpkg --purge vipsmith; test ! -e /var/lib/vipsmith -a ! -e /etc/vipsmith/agent.env -a -s /etc/vipsmith/token")
	s.expect(m, table, before)
	finish()
}

// The rules on these counters fire at once, where the others outwait a restart.
func (s *site) checkRestartRaisesNoAlert(m *lab.Machine) {
	current := s.awaitConverged(m)
	for _, router := range current.Routers {
		if c := router.Counters; current.Counters.Drift > 0 || c.VIPRepairs > 0 || c.Transitions > 2 {
			s.t.Fatalf("after a restart, %s counts a drift of %d, and in pool %s %+v", m.Name, current.Counters.Drift, router.Pool, c)
		}
	}
}

func (s *site) awaitMaster(m *lab.Machine) {
	lab.Eventually(s.t, func() error {
		if routers := s.awaitConverged(m).Routers; slices.ContainsFunc(routers, func(r status.Router) bool { return r.Role != model.Master }) {
			return fmt.Errorf("%s is not the master of all: %+v", m.Name, routers)
		}
		return nil
	})
}

func (s *site) transitions(m *lab.Machine) (sum uint64) {
	for _, router := range s.awaitConverged(m).Routers {
		sum += router.Counters.Transitions
	}
	return sum
}

// awaitConverged waits for an agent that has polled, and whose kernel holds its plan.
func (s *site) awaitConverged(m *lab.Machine) (current status.Status) {
	s.t.Helper()
	lab.Eventually(s.t, func() error {
		response, err := m.HTTPClient().Get("http://any:YOUR-STATUS-TOKEN@127.0.0.1:9747/status")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		current = status.Status{}
		if err := json.NewDecoder(response.Body).Decode(&current); err != nil {
			return err
		}
		if !current.Converged || current.LastSuccess == nil {
			return fmt.Errorf("%s has not converged: %+v", m.Name, current)
		}
		return nil
	})
	return current
}

// keepAsking sends requests on new and on lasting connections. Through the VIP that
// moves there is only a lasting one, since a connection can follow only once it
// is synced. The result stops that, and fails the test if a request was lost.
func (s *site) keepAsking() (finish func()) {
	client, staying := s.workstation, []string{natVIP + ":7000", natVIP + ":7001"}
	moving := client.Dial("tcp", directVIP+":7000")
	lasting := []net.Conn{moving, client.Dial("tcp", staying[0]), client.Dial("tcp", staying[1])}

	ctx, cancel := context.WithCancel(s.t.Context())
	var asker sync.WaitGroup
	var asked int
	var lost error
	asker.Go(func() {
		for isLast := false; lost == nil && !isLast; time.Sleep(100 * time.Millisecond) {
			isLast = ctx.Err() != nil
			for _, address := range staying {
				_, err := client.Ask("tcp", address)
				lost, asked = errors.Join(lost, err), asked+1
			}
			for _, conn := range lasting {
				_, err := lab.AskOn(conn)
				lost, asked = errors.Join(lost, err), asked+1
			}
		}
	})
	s.await(s.gw2, "ipvsadm -Lnc | grep -F "+moving.LocalAddr().String(), "ESTABLISHED")
	return func() {
		s.t.Helper()
		cancel()
		asker.Wait()
		must(s.t, lost)
		s.t.Logf("%d requests, none lost", asked)
	}
}
