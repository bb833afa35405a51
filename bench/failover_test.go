//go:build bench && network && linux

package bench

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"

	"github.com/vipsmith/vipsmith/internal/announce/vrrp"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	failoverVIP      = "192.0.2.100"
	failoverInterval = 100 * time.Millisecond
	// speakerPriority turns the test binary into a VRRP speaker.
	speakerPriority = "VIPSMITH_BENCH_VRRP_PRIORITY"
)

// BenchmarkFailover times the way from a signal to the master to the VIP's
// arrival on a backup of priority 100. By the protocol that takes 261 to 361 ms
// after a crash, depending on when the last advert left, and 61 ms otherwise.
func BenchmarkFailover(b *testing.B) {
	lab.RequirePrograms(b, "keepalived")
	for _, c := range []struct {
		name   string
		daemon vrrpDaemon
		signal syscall.Signal
	}{
		{"crash/vipsmith", vipsmithSpeaker, syscall.SIGKILL},
		{"crash/keepalived", keepalivedSpeaker, syscall.SIGKILL},
		{"stop/vipsmith", vipsmithSpeaker, syscall.SIGTERM},
		{"stop/keepalived", keepalivedSpeaker, syscall.SIGTERM},
		{"handover/vipsmith", vipsmithSpeaker, syscall.SIGUSR1},
	} {
		b.Run(c.name, func(b *testing.B) {
			var milliseconds samples
			for i := range 20 {
				// Successive signals fall all over the interval.
				phase := time.Duration(i*37%100) * failoverInterval / 100
				milliseconds = append(milliseconds, timeFailover(b, c.daemon, c.signal, phase).Seconds()*1000)
			}
			report("failover, %s: %s ms", c.name, milliseconds)
		})
	}
}

type vrrpDaemon func(b *testing.B, host *lab.Host, priority int) *exec.Cmd

func timeFailover(b *testing.B, daemon vrrpDaemon, how syscall.Signal, phase time.Duration) time.Duration {
	segment := lab.NewSegment(b)
	master, backup := segment.NewHost("master", "192.0.2.1/24"), segment.NewHost("backup", "192.0.2.2/24")
	// Signals go to the process group, since keepalived is two processes.
	first := master.Start(daemon(b, master, 150))
	defer syscall.Kill(-first.Pid, syscall.SIGKILL) //nolint:errcheck // it may have ended
	lab.Eventually(b, func() error {
		if !master.Holds(failoverVIP) {
			return fmt.Errorf("the master lacks %s", failoverVIP)
		}
		return nil
	})
	arrival := watchForVIP(b, backup)
	second := backup.Start(daemon(b, backup, 100))
	defer syscall.Kill(-second.Pid, syscall.SIGKILL) //nolint:errcheck // it may have ended
	time.Sleep(time.Second + phase)

	began := time.Now()
	if err := syscall.Kill(-first.Pid, how); err != nil {
		b.Fatal(err)
	}
	select {
	case arrived := <-arrival:
		if arrived.Before(began) {
			b.Fatal("the backup took over from a live master: try again on a quieter machine")
		}
		return arrived.Sub(began)
	case <-time.After(10 * time.Second):
		b.Fatal("the backup never took over")
		return 0
	}
}

func watchForVIP(b *testing.B, host *lab.Host) <-chan time.Time {
	target, err := netns.GetFromPath(host.Path())
	if err != nil {
		b.Fatal(err)
	}
	defer target.Close()
	updates, arrival := make(chan netlink.AddrUpdate), make(chan time.Time, 1)
	if err := netlink.AddrSubscribeAt(target, updates, b.Context().Done()); err != nil {
		b.Fatal(err)
	}
	go func() {
		arrived := false
		for update := range updates {
			if !arrived && update.NewAddr && update.LinkAddress.IP.String() == failoverVIP {
				arrived = true
				arrival <- time.Now()
			}
		}
	}()
	return arrival
}

func keepalivedSpeaker(b *testing.B, host *lab.Host, priority int) *exec.Cmd {
	path := filepath.Join(b.TempDir(), "keepalived.conf")
	config := fmt.Sprintf(`vrrp_instance bench {
	interface eth0
	virtual_router_id 1
	version 3
	priority %d
	advert_int %g
	virtual_ipaddress {
		%s
	}
}
`, priority, failoverInterval.Seconds(), failoverVIP)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		b.Fatal(err)
	}
	return host.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
		"--use-file", path, "--pid", path+".pid", "--vrrp_pid", path+".vrrp.pid")
}

func vipsmithSpeaker(b *testing.B, host *lab.Host, priority int) *exec.Cmd {
	program, err := os.Executable()
	if err != nil {
		b.Fatal(err)
	}
	command := host.Command(program, "-test.run=^TestSpeakVRRP$")
	command.Env = append(os.Environ(), fmt.Sprintf("%s=%d", speakerPriority, priority))
	return command
}

// TestSpeakVRRP is the child process of BenchmarkFailover.
func TestSpeakVRRP(t *testing.T) {
	priority, err := strconv.ParseUint(os.Getenv(speakerPriority), 10, 8)
	if err != nil {
		t.Skip("only BenchmarkFailover runs this")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1)
	speaker, err := vrrp.Start(vrrp.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = speaker.Leave() }()
	err = speaker.Apply([]vrrp.Router{{
		VRID: 1, Family: topology.IPv4, Version: 3, Interface: "eth0", VIPs: []render.Address{{IP: netip.MustParseAddr(failoverVIP)}},
		Priority: uint8(priority), Interval: failoverInterval, Preempt: true, Ready: true,
	}})
	if err == nil && <-signals == syscall.SIGUSR1 {
		err = speaker.Handover(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
}
