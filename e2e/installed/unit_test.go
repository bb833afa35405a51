//go:build kernel

package installed

import (
	"strings"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const property = "systemctl show vipsmith --value --property "

// The workstation has the package, and no source.
func (s *site) checkIdleInstallation() {
	m := s.workstation
	s.expect(m, property+"UnitFileState,ExecMainPID", "0\ndisabled")
	s.expect(m, "cat /sys/module/ip_vs{,_lblc,_lblcr}/initstate", "live\nlive\nlive")
	s.expect(m, "dpkg --listfiles vipsmith | grep LICENSES", "/usr/share/doc/vipsmith/LICENSES.txt")
	// Checking the link to the manual would need man.
	s.expect(m, "systemd-analyze verify --man=no /usr/lib/systemd/system/vipsmith.service", "")
	s.t.Log(m.Shell("systemd-analyze security --threshold 25 vipsmith | tail -n 1"))

	// A unit that is about to be restarted would be in "auto-restart".
	s.expect(m, "! systemctl start vipsmith 2>/dev/null; "+property+"SubState,NRestarts", "0\nfailed")
	s.await(m, "journalctl --identifier vipsmith", "set VIPSMITH_SOURCE in /etc/vipsmith/agent.env")
}

func (s *site) checkVisitsOfRoot() {
	const filesOfOthers = "find /var/lib/vipsmith ! -user vipsmith"
	m := s.gw2
	s.expect(m, "systemctl stop vipsmith; vipsmith hold --reason visit >/dev/null; "+filesOfOthers, "")
	// Being killed, this agent leaves the mending to systemd.
	s.expect(m, `
		vipsmith agent --source /nowhere --listen off 2>/dev/null &
		until [ -O /var/lib/vipsmith/agent.sock ]; do kill -0 $!; sleep 0.1; done
		{ kill -KILL $!; wait; } 2>/dev/null
		systemctl start vipsmith; `+filesOfOthers, "")
	if hold := s.awaitConverged(m).Hold; hold == nil || hold.Reason != "visit" {
		s.t.Fatalf("the service has the hold %v, and not root's", hold)
	}
	m.Shell("vipsmith resume")
}

// The addresses of the tutorial's service, and of those in moreServices.
const (
	webVIP    = "192.0.2.125"
	directVIP = "192.0.2.101"
	sixVIP    = "2001:db8::100"
	natVIP    = "192.0.2.200"
)

const moreServices = `package topology

clusters: site: syncInterface: "eth0"
pools: main: vrrp: {version: 2, passwordFile: "/etc/vipsmith/vrrp/main"}
pools: six: {cluster: "site", addresses: "2001:db8::100"}
pools: fixed: {cluster: "site", addresses: "192.0.2.200", announce: "static"}

services: six: pools: ["six"]
services: direct: {
	pools: ["main"], vip: "192.0.2.101", method: "dr", ports: echo: port: 7000
	check: {type: "exec", command: ["powerless"], interval: "1m", timeout: "1m"}
	backends: a: address: "192.0.2.11"
}
services: nat: {
	pools: ["fixed"], gatewaySelector: "name=gw-1", scheduler: "lblc", ports: echo: port: 7000
	check: {type: "ping", timeout: "1m"}
	backends: a: address: "10.1.0.1"
}
services: snat: {
	pools: ["fixed"], gatewaySelector: "name=gw-1", vipFrom: "nat", scheduler: "sed", snat: true, ports: echo: {port: 7001, targetPort: 7000}
	backends: a: address: "192.0.2.11"
}
`

// It passes only if it has no capability.
const powerlessCheck = "#!/bin/sh\ngrep -qE '^CapPrm:\\s0+$' /proc/self/status\n"

func (s *site) checkFeatures() {
	back := lab.NewSegment(s.t)
	back.Join(s.gw1.Host, "eth1", "10.1.0.254/24")
	routed := back.NewHost("routed", "10.1.0.1/24")
	routed.Route("default", "10.1.0.254")
	routed.Serve("tcp", ":7000")
	s.web1.AcceptDirect(directVIP)
	s.web1.Serve("tcp", ":7000")

	gateways := []*lab.Machine{s.gw1, s.gw2}
	for _, m := range gateways {
		m.WriteFile("/etc/vipsmith/checks/powerless", []byte(powerlessCheck), 0o755)
		m.WriteFile("/etc/vipsmith/local/empty.cue", []byte("package topology\n"), 0o644)
		m.Shell(`
			echo secret | install -m 640 -g vipsmith /dev/stdin /etc/vipsmith/vrrp/main
			printf 'VIPSMITH_%s\n' CHECK_DIR=/etc/vipsmith/checks INTERVAL=1h SOURCE=https://git.example.com/lb.git,/etc/vipsmith/local >>/etc/vipsmith/agent.env
			systemctl restart vipsmith`)
	}
	for _, m := range gateways {
		s.awaitConverged(m)
	}
	s.workstation.WriteFile("/home/lab/lb/layers/20-more/more.cue", []byte(moreServices), 0o644)
	if output, err := s.workstation.Try("lab", "cd lb; vipsmith lock; git add .; git commit -m More; git push"); err != nil {
		s.t.Fatalf("%v:\n%s", err, output)
	}
	// The next poll is an hour away.
	for _, m := range gateways {
		m.Shell("systemctl reload vipsmith")
	}

	s.awaitHolder(s.gw1, s.gw2, webVIP, directVIP, sixVIP, natVIP)
	for _, address := range []string{directVIP + ":7000", natVIP + ":7000", natVIP + ":7001"} {
		lab.Eventually(s.t, func() error {
			_, err := s.workstation.Ask("tcp", address)
			return err
		})
	}
	s.expect(s.gw1, "cat /proc/sys/net/ipv4/{ip_forward,vs/conntrack,vs/expire_nodest_conn}", "1\n1\n1")
	for _, m := range gateways {
		if status := s.awaitConverged(m); len(status.Warnings) > 0 {
			s.t.Fatalf("%s warns: %s", m.Name, strings.Join(status.Warnings, "\n"))
		}
	}
}

func (s *site) checkPrivileges() {
	const netAdminAndRaw = "0000000000003000"
	s.expect(s.gw1, "cd /proc/$("+property+`MainPID)
		stat -c %U .
		awk '/^(Cap(Prm|Eff|Bnd)|NoNewPrivs|Seccomp):/ {print $2}' status`,
		strings.Join([]string{"vipsmith", netAdminAndRaw, netAdminAndRaw, netAdminAndRaw, "1", "2"}, "\n"))
	// Only VRRP's threads have the lower nice value.
	s.expect(s.gw1, "cut -d ' ' -f 19 /proc/$("+property+"MainPID)/task/*/stat | sort -nu", "-10\n0")
}

func (s *site) checkWatchdog() {
	m := s.gw2
	fed := m.Shell(property + "WatchdogTimestampMonotonic")
	s.await(m, `[ "$(`+property+`WatchdogTimestampMonotonic)" -gt `+fed+" ]")
	s.expect(m, property+"NRestarts", "0")

	// The unit's own patience would only make the test longer. It is back for the next start.
	m.WriteFile("/etc/systemd/system/vipsmith.service.d/impatient.conf", []byte("[Service]\nWatchdogSec=5s\n"), 0o644)
	m.Shell(`
		systemctl daemon-reload
		systemctl restart vipsmith
		rm -r /etc/systemd/system/vipsmith.service.d
		systemctl daemon-reload
		kill -STOP "$(` + property + `MainPID)"`)
	s.await(m, "systemctl show vipsmith --property NRestarts,SubState", "NRestarts=1", "SubState=running")
	s.await(m, "journalctl --unit vipsmith --grep watchdog", "Watchdog timeout")
}
