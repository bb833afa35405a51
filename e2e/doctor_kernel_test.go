//go:build kernel

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/cli/doctor"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestDoctorChecksModulesAndIPVSSettings(t *testing.T) {
	lab.RequireIPVS(t)
	p := newPatient(t, balancedService+`
services: web: {scheduler: "lblcr", snat: true}
services: dns: {pools: ["main"], vipFrom: "float", scheduler: "ovf", ports: dns: {port: 53, protocol: "udp"}}`)
	isLoaded := func() bool {
		_, err := os.Stat("/sys/module/ip_vs_ovf")
		return err == nil
	}
	p.set("VIPSMITH_SYSCTLS=report")
	p.Forward()
	p.SetSysctl("net/ipv4/conf/eth0/send_redirects", "0")
	p.Run("ipvsadm", "--set", "60", "0", "0")
	wasLoaded := isLoaded()

	// Another test may have loaded the modules, so this hides them. It also uninstalls one.
	p.mounts = []string{"mount -t tmpfs tmpfs /sys/module", "index=/lib/modules/$(uname -r)/modules.dep", `grep -v ip_vs_ovf "$index" >/etc/index`, `mount --bind /etc/index "$index"`}
	d := p.examine()
	p.mounts = nil
	d.has(doctor.Failure, "modules", "this kernel lacks ip_vs_ovf")
	// One shell runs them all, since a process is dear in the guest.
	p.shell(strings.Join([]string{
		d.has(doctor.Warning, "modules", "ip_vs_lblcr", "deadlock").Command,
		d.has(doctor.Warning, "ipvs", "idle for 1m0s", "drainTimeout of web").Command,
		d.has(doctor.Failure, "sysctls", "net.ipv4.vs.conntrack").Command,
		d.has(doctor.Warning, "sysctls", "expire_nodest_conn").Command,
	}, "\n"))
	p.examine().passes().has(doctor.OK, "ipvs", "version 1.2.1", "tcp 15m0s")
	expect(t, "ip_vs_ovf is loaded", isLoaded(), wasLoaded)
}
