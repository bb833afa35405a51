//go:build network

package e2e

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/cli/doctor"
)

func TestDoctorFindsTheProgramsOfTrackersAndHooks(t *testing.T) {
	p := newPatient(t, `
services: float: {notify: ["on-role"], track: script: check: {type: "exec", command: ["alive"]}}
pools: fixed: {cluster: "site", addresses: "192.0.2.200", announce: "static"}
services: fixed: {pools: ["fixed"], hooks: page: command: ["page"]}`)
	p.examine().has(doctor.Failure, "files", "hooks are off", "alive", "on-role", "page")
	p.set("VIPSMITH_CHECK_DIR=/etc/vipsmith/checks")
	p.write("/etc/vipsmith/checks/on-role", "#!/bin/sh\n", 0o700)
	d := p.examine()
	d.has(doctor.Failure, "files", `no program "alive"`)
	d.has(doctor.Failure, "files", `no program "page"`)
	d.cure(doctor.Failure, "files", "vipsmith cannot run /etc/vipsmith/checks/on-role")

	for _, name := range []string{"alive", "page"} {
		p.write("/etc/vipsmith/checks/"+name, "#!/bin/sh\n: >/etc/ran\n", 0o755)
	}
	before := p.snapshot()
	p.examine().passes().has(doctor.OK, "trackers", "does not run")
	expect(t, "the host", p.snapshot(), before)
}

func TestDoctorProbesTrackers(t *testing.T) {
	p := newPatient(t, `
services: float: hostRoutes: back: {prefix: "10.8.0.0/16", interface: "back0"}
services: float: track: {
	port: check: {type: "tcp", port: 8404}
	uplink: {interface: "eth9", weight: -60}
	flag: {file: "maintenance", weight: -20}
	alone: {interface: "lo", invert: true, weight: 5}
	proxy: unit: "haproxy"
}`)
	// The host's own bus and systemd are out of reach.
	p.mounts = []string{"mount -t tmpfs tmpfs /run", "unset DBUS_SYSTEM_BUS_ADDRESS"}
	d := p.examine()
	d.has(doctor.Failure, "interfaces", `no interface "back0"`)
	d.has(doctor.Failure, "trackers", `"port"`, "will not hold its VIPs", "refused")
	d.has(doctor.Failure, "trackers", `no interface "eth9"`, `did you mean "eth0"?`)
	d.has(doctor.Failure, "trackers", `"proxy"`, "cannot reach systemd")
	d.has(doctor.Warning, "trackers", `"alone"`, "inverted", "5 of its priority")
	d.cure(doctor.Warning, "trackers", "no directory /etc/vipsmith/track")

	p.push(`services: float: track: {port: check: {type: "tcp", port: 8404}, flag: {file: "maintenance", weight: -20}}`)
	p.Listen("tcp", ":8404")
	p.write("/etc/vipsmith/track/maintenance", "1\n", 0o600)
	p.examine().cure(doctor.Failure, "trackers", "vipsmith cannot read /etc/vipsmith/track/maintenance")
	p.examine().has(doctor.Warning, "trackers", "20 of its priority", `holds "1"`)
	p.shell("echo 0 >/etc/vipsmith/track/maintenance")
	p.examine().passes().has(doctor.OK, "trackers", "2 of 2")
}

func TestDoctorKnowsWhatHidesProcesses(t *testing.T) {
	p := newPatient(t, `services: float: track: proxy: process: "sleep"`)
	inContainer := func(script string) diagnosis {
		t.Helper()
		return p.examineUnder([]string{"unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", script + `; "$@"; exit`, "sh"})
	}
	const startProcess = `sleep 1000 & until [ "$(cat /proc/$!/comm)" = sleep ]; do :; done`
	inContainer(startProcess).passes("trackers")
	inContainer("true").has(doctor.Failure, "trackers", "sees only its own processes", "hostPID")
	inContainer("printf init >/proc/1/comm").has(doctor.Failure, "trackers", `no process is named "sleep"`)
	inContainer("mount -t proc -o hidepid=2 proc /proc; "+startProcess).has(doctor.Failure, "trackers", "/proc hides", "gid=")
	p.write("/etc/systemd/system/vipsmith.service.d/override.conf", "[Service]\nProtectProc=invisible", 0o644)
	inContainer(startProcess).has(doctor.Failure, "trackers", "ProtectProc= in vipsmith.service")
}
