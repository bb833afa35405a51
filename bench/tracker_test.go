//go:build bench && network && linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const (
	trackerInterval = time.Second
	trackedPair     = `package topology
clusters: site: {}
gateways: {master: {cluster: "site", address: "192.0.2.1", priority: 150}, backup: {cluster: "site", address: "192.0.2.2"}}
pools: main: {cluster: "site", addresses: "192.0.2.100", vrrp: interval: "100ms"}
services: web: {pools: ["main"], vip: "192.0.2.100", vrid: 1, track: proxy: {process: %q, interval: "1s", rise: 1, fall: 2}}`
	trackedInstance = `vrrp_script proxy {
	script "/usr/bin/pgrep -x %s"
	interval 1
	fall 2
}
vrrp_instance bench {
	interface eth0
	virtual_router_id 1
	version 3
	priority %d
	advert_int 0.1
	virtual_ipaddress {
		192.0.2.100
	}
	track_script {
		proxy
	}
}
`
)

// A trackingDaemon holds the VIP while a process of some name runs.
type trackingDaemon func(b *testing.B, host *lab.Host, process string) *exec.Cmd

// BenchmarkTracker times the way from HAProxy's death on the master to the VIP's arrival on the backup.
// With two failed looks a second apart, and the backup's skew, that takes 1,061 to 2,061 ms.
func BenchmarkTracker(b *testing.B) {
	lab.RequirePrograms(b, "keepalived", "haproxy")
	const rounds = 10
	var ours, theirs samples
	for i := range rounds {
		phase := time.Duration(i) * trackerInterval / rounds
		b.Run("vipsmith", func(b *testing.B) { ours = append(ours, timeTracker(b, trackingAgent, phase)) })
		b.Run("keepalived", func(b *testing.B) { theirs = append(theirs, timeTracker(b, trackingKeepalived, phase)) })
	}
	reportRatio("HAProxy dies", ours, "keepalived", theirs)
}

func timeTracker(b *testing.B, daemon trackingDaemon, phase time.Duration) float64 {
	segment := lab.NewSegment(b)
	master, backup := segment.NewHost("master", "192.0.2.1/24"), segment.NewHost("backup", "192.0.2.2/24")
	proxy := startProxy(b, master)
	startProxy(b, backup)
	first := master.Start(daemon(b, master, "haproxy-master"))
	defer syscall.Kill(-first.Pid, syscall.SIGKILL) //nolint:errcheck // it may have ended
	lab.Eventually(b, func() error {
		if !master.Holds(failoverVIP) {
			return fmt.Errorf("the master lacks %s", failoverVIP)
		}
		return nil
	})
	arrival := watchForVIP(b, backup)
	second := backup.Start(daemon(b, backup, "haproxy-backup"))
	defer syscall.Kill(-second.Pid, syscall.SIGKILL) //nolint:errcheck // it may have ended
	time.Sleep(3*trackerInterval + phase)
	began := time.Now()
	succeed(b, proxy.Kill())
	_ = proxy.Wait()
	select {
	case arrived := <-arrival:
		if arrived.Before(began) {
			b.Fatal("the backup took over from a live master: try again on a quieter machine")
		}
		return arrived.Sub(began).Seconds()
	case <-time.After(10 * time.Second):
		b.Fatal("the backup never took over")
		return 0
	}
}

// startProxy gives each host's HAProxy a name of its own, since the hosts share their list of processes.
func startProxy(b *testing.B, host *lab.Host) *lab.Process {
	dir := b.TempDir()
	program, err := exec.LookPath("haproxy")
	succeed(b, err)
	link := filepath.Join(dir, "haproxy-"+host.Name)
	succeed(b, os.Symlink(program, link))
	writeFile(b, dir, "haproxy.cfg", "global\n maxconn 10\nfrontend web\n mode http\n timeout client 5s\n bind :80\n http-request return status 200\n")
	return host.Start(host.Command(link, "-db", "-f", filepath.Join(dir, "haproxy.cfg")))
}

func trackingAgent(b *testing.B, host *lab.Host, process string) *exec.Cmd {
	dir := b.TempDir()
	writeSchema(b, dir)
	writeFile(b, dir, "layers/10-base/site.cue", fmt.Sprintf(trackedPair, process))
	return host.Command(vipsmithBinary(b), "agent", "--host", host.Name, "--state-dir", b.TempDir(), "--source", dir)
}

func trackingKeepalived(b *testing.B, host *lab.Host, process string) *exec.Cmd {
	dir := b.TempDir()
	writeFile(b, dir, "conf", fmt.Sprintf(trackedInstance, process, map[string]int{"master": 150, "backup": 100}[host.Name]))
	return host.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", dir+"/conf", "--pid", dir+"/pid", "--vrrp_pid", dir+"/vrrp.pid")
}
