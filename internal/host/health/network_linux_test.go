package health

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// tcpPaths holds a check for connectAll and one for probeTCP, which must agree.
var tcpPaths = []topology.Check{{Type: "tcp"}, {Type: "tcp", Send: "x"}}

// isolated runs test in a copy of this process, with a network of its own.
func isolated(t *testing.T, test func()) {
	const variable = "HEALTH_TEST_ISOLATED"
	if os.Getenv(variable) != "" {
		if err := netlink.LinkSetUp(must(netlink.LinkByName("lo"))); err != nil {
			t.Fatal(err)
		}
		test()
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1", "GORACE=atexit_sleep_ms=0")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if os.Getuid() != 0 {
		child.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
		child.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_RAW}
	}
	output, err := child.CombinedOutput()
	if child.Process == nil {
		t.Skipf("cannot make a network namespace: %v", err)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func setSysctl(t *testing.T, name, value string) {
	t.Helper()
	if err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0); err != nil {
		t.Fatal(err)
	}
}

func TestPing(t *testing.T) {
	isolated(t, func() {
		for _, raw := range []bool{true, false} {
			if !raw {
				setSysctl(t, "ipv4/ping_group_range", fmt.Sprint(os.Getgid(), os.Getgid()))
			}
			inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
				address := netip.AddrPortFrom(netip.MustParseAddr(host), 0)
				mute, used := "ipv4/icmp_echo_ignore_all", &m.prober.ping4
				if address.Addr().Is6() {
					mute, used = "ipv6/icmp/echo_ignore_all", &m.prober.ping6
				}
				setSysctl(t, mute, "1")
				expectFirst(t, m, address, topology.Check{Type: "ping", Timeout: brief}, "timed out")
				setSysctl(t, mute, "0")
				expectFirst(t, m, address, topology.Check{Type: "ping"}, "")
				if _, got := used.conn.(*net.IPConn); got != raw {
					t.Errorf("used a %T, want raw = %t", used.conn, raw)
				}
			})
		}
	})
}

func TestPingsShareOneSocket(t *testing.T) {
	isolated(t, func() {
		wanted := make([]model.Watch, 200)
		for i := range wanted {
			wanted[i].Target = targetOf(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(i)}), 0), topology.Check{Type: "ping", Interval: brief * 100})
		}
		m := startMonitor(t, Options{}, wanted...)
		for _, w := range wanted {
			if status := awaitAnswer(t, m, w.Target); status.State != model.Up {
				t.Errorf("%s: %+v", w.Address, status)
			}
		}
		if got := socketsIn("raw"); got != 1 {
			t.Errorf("%d raw sockets, want 1", got)
		}
	})
}

func socketsIn(table string) int {
	return strings.Count(string(must(os.ReadFile("/proc/net/"+table))), "\n") - 1
}

func TestUnreachableBackendFails(t *testing.T) {
	isolated(t, func() {
		m := startMonitor(t, Options{})
		for _, c := range append([]topology.Check{{Type: "udp"}, {Type: "ping"}}, tcpPaths...) {
			expectFirst(t, m, netip.MustParseAddrPort("192.0.2.1:80"), c, "unreachable")
		}
		if _, err := os.Stat("/proc/sys/net/ipv6"); err != nil {
			return
		}
		// This gives the same error number as running out of ports.
		setSysctl(t, "ipv6/conf/lo/disable_ipv6", "1")
		for _, c := range tcpPaths {
			expectFirst(t, m, netip.MustParseAddrPort("[::1]:80"), c, "connect: ")
		}
	})
}

func TestProbesLeaveNoSocketsBehind(t *testing.T) {
	isolated(t, func() {
		address := serveTCP(t, "127.0.0.1", staySilent)
		for _, c := range tcpPaths {
			m := startMonitor(t, Options{}, model.Watch{Target: targetOf(address, c)})
			eventually(t, "ten probes finish", func() bool { return m.Counters().Probes >= 10 })
			m.Close()
			eventually(t, "only the listener is left", func() bool { return socketsIn("tcp") == 1 })
		}
	})
}

func TestConnectionToItselfFails(t *testing.T) {
	isolated(t, func() {
		setSysctl(t, "ipv4/ip_local_port_range", "40000 40000")
		inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
			expectFirst(t, m, netip.AddrPortFrom(netip.MustParseAddr(host), 40000), tcpPaths[0], "refused")
		})
	})
}

// expectSkipped checks that probes change nothing until relieve is called.
func expectSkipped(t *testing.T, options Options, wanted []model.Watch, relieve func()) {
	t.Helper()
	m := startMonitor(t, options, wanted...)
	for _, w := range wanted {
		eventually(t, "a probe is tried", func() bool { return m.snapshot()[w.Key()].LastError != "" })
		if got := m.snapshot()[w.Key()]; got.State != model.Up || got.Answered || !strings.Contains(got.LastError, "short of resources") {
			t.Errorf("%+v: got %+v", w.Check, got)
		}
	}
	relieve()
	for _, w := range wanted {
		awaitAnswer(t, m, w.Target)
	}
	if got := m.Counters(); got.Skipped == 0 || got.Failures != 0 {
		t.Errorf("got %+v, want skipped probes and no failures", got)
	}
}

func TestLackOfPortsIsNotAFailure(t *testing.T) {
	isolated(t, func() {
		address := serveTCP(t, "127.0.0.1", staySilent)
		setSysctl(t, "ipv4/ip_local_port_range", "20000 20000")
		defer must(net.Dial("tcp", address.String())).Close()
		wanted := []model.Watch{{Target: targetOf(address, tcpPaths[0]), Initial: model.Up}, {Target: targetOf(address, tcpPaths[1]), Initial: model.Up}}
		expectSkipped(t, Options{}, wanted, func() { setSysctl(t, "ipv4/ip_local_port_range", "20000 30000") })
	})
}

func TestLackOfDescriptorsIsNotAFailure(t *testing.T) {
	isolated(t, func() {
		dir := t.TempDir()
		writeScript(t, dir+"/pass", "")
		// A server in Accept would run out too, so this one leaves that to the kernel.
		listening := addressOf(listenTCP(t, "127.0.0.1").Addr())
		wanted := []model.Watch{{Target: targetOf(serveUDP(t, "127.0.0.1", sendBack), topology.Check{Type: "udp"}), Initial: model.Up}}
		for _, c := range append([]topology.Check{{Type: "ping"}, execOf("pass")}, tcpPaths...) {
			wanted = append(wanted, model.Watch{Target: targetOf(listening, c), Initial: model.Up})
		}
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}); err != nil {
			t.Fatal(err)
		}
		var hoard []int
		for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
			hoard = append(hoard, fd)
		}
		expectSkipped(t, Options{CheckDir: dir}, wanted, func() {
			for _, fd := range hoard {
				unix.Close(fd)
			}
		})
	})
}

// congestedListener drops new connections until one is accepted from it.
func congestedListener(t *testing.T) net.Listener {
	listener := listenTCP(t, "127.0.0.1")
	var listenErr error
	controlErr := must(listener.(*net.TCPListener).SyscallConn()).Control(func(fd uintptr) { listenErr = unix.Listen(int(fd), 0) })
	if err := errors.Join(controlErr, listenErr); err != nil {
		t.Fatal(err)
	}
	filler := must(net.Dial("tcp", listener.Addr().String()))
	t.Cleanup(func() { filler.Close() })
	return listener
}

func TestSlowHandshakes(t *testing.T) {
	isolated(t, func() {
		for _, c := range tcpPaths {
			m := startMonitor(t, Options{})
			hasty := c
			hasty.Timeout = brief
			expectFirst(t, m, addressOf(congestedListener(t).Addr()), hasty, "timed out after 50ms")

			c.Interval, c.Timeout = topology.Duration(time.Hour), topology.Duration(time.Hour)
			recovering, dying := congestedListener(t), congestedListener(t)
			up, down := targetOf(addressOf(recovering.Addr()), c), targetOf(addressOf(dying.Addr()), c)
			stuck := targetOf(addressOf(congestedListener(t).Addr()), c)
			m.watchOnly([]model.Watch{{Target: stuck}, {Target: up}, {Target: down}})
			const synSent = " 02 "
			eventually(t, "three handshakes wait", func() bool {
				return strings.Count(string(must(os.ReadFile("/proc/net/tcp"))), synSent) == 3
			})
			must(recovering.Accept()).Close()
			dying.Close()
			if got := awaitAnswer(t, m, up); got.State != model.Up {
				t.Errorf("%+v: got %+v after a late accept", c, got)
			}
			if got := awaitAnswer(t, m, down); !strings.Contains(got.LastError, "refused") {
				t.Errorf("%+v: got %+v after a late refusal", c, got)
			}
			m.Close()
		}
	})
}
