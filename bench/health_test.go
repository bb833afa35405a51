//go:build bench && network && linux

package bench

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/host/health"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	checkedBackends = 10_000
	checkInterval   = 2 * time.Second
	// serveBackendsVariable turns a copy of the test binary into the backends.
	serveBackendsVariable = "VIPSMITH_BENCH_SERVE_BACKENDS"
)

// BenchmarkHealthChecks runs 10,000 distinct TCP checks every 2 s, for ten
// intervals. At the end it makes the same connections in a bare loop of
// system calls, as a floor for any checker, and has keepalived do the same work.
func BenchmarkHealthChecks(b *testing.B) {
	addresses := startCheckedBackends(b, exec.Command)
	check := topology.Check{Type: "tcp", Interval: topology.Duration(checkInterval), Timeout: topology.Duration(time.Second), Rise: 2, Fall: 3}
	wanted := make([]model.Watch, len(addresses))
	for i, address := range addresses {
		wanted[i].Target = model.Target{Address: address, Check: check}
	}
	monitor := health.NewMonitor(health.Options{})
	defer monitor.Close()
	monitor.Watch(wanted, nil)
	// The first two probes of a target are not yet on its steady schedule.
	time.Sleep(2 * checkInterval)

	warm, cpuBefore, began := monitor.Counters(), checkerCPU(b), time.Now()
	time.Sleep(10 * checkInterval)
	total, cpu, elapsed := monitor.Counters(), checkerCPU(b)-cpuBefore, time.Since(began)
	monitor.Close()
	if total.Failures > 0 || total.Skipped > 0 {
		b.Fatalf("every probe should pass: %+v", total)
	}

	cpuBefore = checkerCPU(b)
	connectBare(b, addresses)
	floor := (checkerCPU(b) - cpuBefore).Seconds() / float64(len(addresses))
	probes := float64(total.Probes - warm.Probes)
	report("checks: %.0f a second, %d late, %.0f%% of a core, %.0f µs each; bare loop: %.0f µs",
		probes/elapsed.Seconds(), total.Late, 100*cpu.Seconds()/elapsed.Seconds(), 1e6*cpu.Seconds()/probes, 1e6*floor)
	theirCPU, theirProbes := keepalivedChecks(b, elapsed)
	report("keepalived's checks: %.0f a second, %.0f µs each; ratio %.2f",
		theirProbes/elapsed.Seconds(), 1e6*theirCPU.Seconds()/theirProbes, (cpu.Seconds()/probes)/(theirCPU.Seconds()/theirProbes))
}

// BenchmarkHealthReload hands a monitor the 50,000 targets that it already has.
func BenchmarkHealthReload(b *testing.B) {
	check := topology.Check{Type: "none", Interval: topology.Duration(time.Hour), Timeout: topology.Duration(time.Second), Rise: 2, Fall: 3}
	wanted := make([]model.Watch, 50_000)
	for i := range wanted {
		wanted[i].Target = model.Target{Address: netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i+1)), Check: check}
	}
	monitor := health.NewMonitor(health.Options{})
	defer monitor.Close()
	monitor.Watch(wanted, nil)
	for b.Loop() {
		monitor.Watch(wanted, nil)
	}
}

// connectBare connects to each address and resets, with no scheduler or poller.
func connectBare(b *testing.B, addresses []netip.AddrPort) {
	for _, address := range addresses {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			b.Fatal(err)
		}
		err = errors.Join(
			unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
			unix.Connect(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}),
			unix.Close(fd),
		)
		if err != nil {
			b.Fatal(err)
		}
	}
}

func checkerCPU(b *testing.B) time.Duration {
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// startCheckedBackends serves from another process, to keep its CPU out of the figures.
func startCheckedBackends(b *testing.B, command func(string, ...string) *exec.Cmd) []netip.AddrPort {
	server := command(os.Args[0], "-test.run=^TestServeCheckedBackends$")
	server.Env = append(os.Environ(), serveBackendsVariable+"=1")
	server.Stderr = os.Stderr
	lifeline, inErr := server.StdinPipe()
	listing, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		lifeline.Close()
		_ = server.Wait() // its namespace may have killed it first
	})
	addresses := make([]netip.AddrPort, checkedBackends)
	lines := bufio.NewScanner(listing)
	for i := range addresses {
		lines.Scan()
		var err error
		if addresses[i], err = netip.ParseAddrPort(lines.Text()); err != nil {
			rest, _ := io.ReadAll(listing)
			b.Fatalf("backend %d did not start: %s\n%s", i, lines.Text(), rest)
		}
	}
	return addresses
}

// TestServeCheckedBackends is the other process of BenchmarkHealthChecks. It
// prints its addresses, and serves until its standard input ends.
func TestServeCheckedBackends(t *testing.T) {
	if os.Getenv(serveBackendsVariable) == "" {
		t.Skip("BenchmarkHealthChecks runs this")
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	for i := range checkedBackends {
		listener, err := config.Listen(t.Context(), "tcp4", fmt.Sprintf("127.77.%d.%d:0", i/250, i%250+1))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(listener.Addr())
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				// Like a real server, wait for the client to speak or hang up.
				_, _ = conn.Read(make([]byte, 1))
				conn.Close()
			}
		}()
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		t.Fatal(err)
	}
}
