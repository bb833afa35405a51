//go:build network

package vrrp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const password = "open-sesame"

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (g *gateway) keepalived(r Router, priority int, extra string, vips ...string) *lab.Process {
	g.t.Helper()
	lab.RequirePrograms(g.t, "keepalived")
	config := writeFile(g.t, "keepalived.conf", fmt.Sprintf(
		"vrrp_instance peer {\ninterface eth0\nvirtual_router_id %d\nversion %d\npriority %d\nadvert_int %g\n%s\nvirtual_ipaddress {\n%s\n}\n}\n",
		r.VRID, r.Version, priority, r.Interval.Seconds(), extra, strings.Join(vips, "\n")))
	return g.Start(g.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
		"--use-file", config, "--pid", config+".pid", "--vrrp_pid", config+".vrrp.pid"))
}

func awaitBackup(t *testing.T, keepalived *lab.Process) {
	t.Helper()
	lab.Eventually(t, func() error {
		if !strings.Contains(keepalived.Output(), "Entering BACKUP STATE") {
			return fmt.Errorf("keepalived is not backup: %s", keepalived.Output())
		}
		return nil
	})
}

func TestKeepalivedAsPeerInBothRoles(t *testing.T) {
	t.Parallel()
	unicastTo := func(peer string) func(*Router) { return func(r *Router) { r.Unicast, r.Peers = true, ips(peer) } }
	for name, c := range map[string]struct {
		// The last of keepalived's VIPs is ours.
		vips  []string
		extra string
		edit  func(*Router)
	}{
		"version 2": {[]string{vip4}, "authentication {\nauth_type PASS\nauth_pass " + password + "\n}", func(r *Router) {
			r.Version, r.Interval, r.PasswordFile = 2, time.Second, writeFile(t, "password", password+"\n")
		}},
		"version 3":    {[]string{vip4}, "", func(*Router) {}},
		"ipv6":         {[]string{"fe80::200:5eff:fe00:233", vip6}, "", func(*Router) {}},
		"unicast":      {[]string{vip4}, "unicast_src_ip 192.0.2.2\nunicast_peer {\n192.0.2.1\n}", unicastTo("192.0.2.2")},
		"ipv6 unicast": {[]string{"fe80::200:5eff:fe00:233", vip6}, "unicast_src_ip 2001:db8::2\nunicast_peer {\n2001:db8::1\n}", unicastTo("2001:db8::2")},
	} {
		t.Run(name, func(t *testing.T) {
			s, vip := newSite(t), c.vips[len(c.vips)-1]
			r := routerOf(51, 150, vip)
			c.edit(&r)
			var log bytes.Buffer
			s.a.start(Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			s.a.apply(r)
			s.a.awaitRole(model.Master)

			lift := s.b.forbidAdding(vip)
			peer := s.b.keepalived(r, 100, c.extra, c.vips...)
			awaitBackup(t, peer)
			time.Sleep(ElectionFor(r.Interval))
			lift()

			must(t, s.a.speaker.Handover(t.Context()))
			s.b.awaitHolding(true, vip)
			r.Priority = 50
			s.a.apply(r)
			s.a.speaker.Resume()
			time.Sleep(ElectionFor(r.Interval))
			s.a.awaitRole(model.Backup)
			expect(t, "the counters", s.a.speaker.Status()[0].Counters, model.RouterCounters{Transitions: 2})

			r.Priority = 150
			s.a.apply(r)
			s.a.awaitRole(model.Master)
			s.b.awaitHolding(false, vip)
			r.Priority = 50
			s.a.apply(r)
			s.a.awaitRole(model.Backup)
			must(t, peer.Signal(syscall.SIGTERM))
			s.a.awaitRole(model.Master)

			status, err := json.Marshal(s.a.speaker.Status())
			must(t, err)
			s.a.stop()
			expectText(t, log.String(), "from=backup to=master")
			expect(t, "a leak of the password", strings.Contains(log.String()+string(status), password[:passwordSize]), false)
		})
	}
}

func TestKeepalivedWithItsOwnIdeaOfTheLinkLocalAddress(t *testing.T) {
	t.Parallel()
	for name, vips := range map[string][]string{"none": {vip6}, "another": {"fe80::1", vip6}} {
		t.Run(name, func(t *testing.T) {
			s, r := newSite(t), routerOf(51, 150, vip6)
			s.b.keepalived(r, 100, "", vips...)
			s.b.awaitHolding(true, vip6)
			s.a.apply(r)
			s.a.awaitRole(model.Master)
			s.b.awaitHolding(false, vip6)
			expect(t, "the count of mismatches", s.a.speaker.Status()[0].Counters.AddressMismatches, 0)
		})
	}
}

func TestKeepalivedWaitsForAMasterThatRestarts(t *testing.T) {
	s, r := newSite(t), routerOf(51, 150, vip4)
	s.a.apply(r)
	s.a.awaitRole(model.Master)
	peer := s.b.keepalived(r, 100, "", vip4)
	awaitBackup(t, peer)
	time.Sleep(ElectionFor(r.Interval))

	must(t, s.a.speaker.Pause())
	time.Sleep(ElectionFor(r.Interval)) // long enough for a takeover after a crash
	s.a.start(Options{})
	s.a.apply(r)
	s.a.awaitRole(model.Master)
	expect(t, "a takeover", strings.Contains(peer.Output(), "Entering MASTER STATE"), false)
}
