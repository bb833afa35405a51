//go:build network

package installed

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const trackedVIP = "192.0.2.100"

const trackedSite = `package topology

clusters: site: {}
gateways: gw: {cluster: "site", address: "192.0.2.2"}
pools: main: {cluster: "site", addresses: "192.0.2.100", vrrp: interval: "200ms"}
services: api: {
	pools: ["main"]
	notify: ["on-role"]
	track: process: process: "proxy"
	track: unit: unit: "database"
	track: file: file: "maintenance"
	track: uplink: interface: "eth0"
}
`

// A machine has no units but those that a test gives it.
var trackedUnits = map[string]string{
	"dbus.socket":       "[Socket]\nListenStream=/run/dbus/system_bus_socket\n",
	"dbus.service":      "[Service]\nExecStart=/usr/bin/dbus-daemon --system --address=systemd: --nofork --nopidfile --systemd-activation\n",
	"polkit.service":    "[Service]\nType=dbus\nBusName=org.freedesktop.PolicyKit1\nExecStart=/usr/lib/polkit-1/polkitd --no-debug\n",
	"proxy.service":     "[Service]\nExecStart=/usr/local/bin/proxy infinity\n",
	"database.service":  "[Service]\nExecStart=/bin/sleep infinity\n",
	"on-master.service": "[Service]\nExecStart=/bin/sleep infinity\n",
}

// The hook and its polkit rule are those of docs/install.md.
func TestTrackersAndAHookUnderTheUnit(t *testing.T) {
	lab.RequirePrograms(t, "dbus-daemon", "pkaction")
	deb, err := os.ReadFile(os.Getenv("E2E_DEB"))
	if err != nil {
		lab.CannotRun(t, "E2E_DEB names no package: run scripts/kernel-tests")
	}
	m := lab.Boot(lab.NewSegment(t).NewHost("gw", "192.0.2.2/24"))[0]
	s := &site{t: t, machines: map[string]*lab.Machine{m.Name: m}}
	defer s.logJournalsOnFailure()
	m.WriteFile(packageFile, deb, 0o644)
	m.WriteFile("/srv/lb/layers/10-base/site.cue", []byte(trackedSite), 0o644)
	m.WriteFile("/etc/polkit-1/rules.d/50-vipsmith.rules", installExample(t, "polkit.addRule"), 0o644)
	m.WriteFile("/etc/vipsmith/checks/on-role", installExample(t, "#!/bin/sh"), 0o755)
	for name, unit := range trackedUnits {
		m.WriteFile("/etc/systemd/system/"+name, []byte(unit), 0o644)
	}
	m.Shell(`
		dpkg --install ` + packageFile + `
		cp /bin/sleep /usr/local/bin/proxy
		(cd /srv/lb; vipsmith lock)
		printf 'VIPSMITH_%s\n' SOURCE=/srv/lb CHECK_DIR=/etc/vipsmith/checks >>/etc/vipsmith/agent.env
		systemctl start dbus.socket dbus.service
		systemctl start polkit proxy`)
	s.expect(m, "mv /etc/systemd/system/database.service .; vipsmith doctor | grep -o 'there is no unit.*' || true", "there is no unit database.service")
	m.Shell("mv database.service /etc/systemd/system; systemctl daemon-reload; systemctl start database; vipsmith doctor; systemctl start vipsmith")

	await := func(holds bool, hookedUnit string) {
		t.Helper()
		lab.Eventually(t, func() error {
			if m.Holds(trackedVIP) != holds {
				return fmt.Errorf("holding the VIP is not %t", holds)
			}
			return nil
		})
		s.await(m, "systemctl show on-master --property ActiveState", "ActiveState="+hookedUnit)
	}
	await(true, "active")

	// The VIP stays while systemd is away, or else the hook would restart its unit.
	const invocation = "systemctl show on-master --value --property InvocationID"
	before := m.Shell(invocation)
	m.Shell("systemctl daemon-reexec; systemctl stop dbus.socket dbus.service")
	s.await(m, "journalctl --unit vipsmith", "trackers keep their state")
	m.Shell("systemctl start dbus.socket dbus.service; systemctl restart polkit")
	s.expect(m, invocation, before)

	for _, fault := range []struct{ cause, cure string }{
		{"systemctl stop proxy", "systemctl start proxy"},
		{"systemctl stop database", "systemctl start database"},
		{"echo 1 | install -m 644 /dev/stdin /etc/vipsmith/track/maintenance", "rm /etc/vipsmith/track/maintenance"},
	} {
		m.Shell(fault.cause)
		await(false, "inactive")
		m.Shell(fault.cure)
		await(true, "active")
	}
}

// installExample returns the block of docs/install.md that starts so.
func installExample(t *testing.T, start string) []byte {
	page, err := os.ReadFile("../../docs/install.md")
	must(t, err)
	block := regexp.MustCompile("(?s)```\\w+\n(" + regexp.QuoteMeta(start) + ".*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatalf("docs/install.md has no block that starts with %s", start)
	}
	return block[1]
}
