package health

import (
	"cmp"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// testTimeout is for what must happen, and brief for what must not.
	testTimeout = 30 * time.Second
	brief       = topology.Duration(50 * time.Millisecond)
)

// complete fills in a check that is decided quickly, and never by a slow machine.
func complete(c topology.Check) topology.Check {
	c.Interval = cmp.Or(c.Interval, topology.Duration(minInterval))
	c.Timeout = cmp.Or(c.Timeout, topology.Duration(testTimeout))
	c.Rise, c.Fall = cmp.Or(c.Rise, 1), cmp.Or(c.Fall, 1)
	return c
}

func targetOf(address netip.AddrPort, c topology.Check) model.Target {
	return model.Target{Address: address, Check: complete(c)}
}

func startMonitor(t *testing.T, options Options, wanted ...model.Watch) *Monitor {
	m := NewMonitor(options)
	t.Cleanup(m.Close)
	m.watchOnly(wanted)
	return m
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitAnswer relies on Changed alone, as the agent does.
func awaitAnswer(t *testing.T, m *Monitor, target model.Target) model.CheckStatus {
	t.Helper()
	for {
		if status := m.snapshot()[target.Key()]; status.Answered {
			return status
		}
		select {
		case <-m.Changed():
		case <-time.After(2 * testTimeout):
			t.Fatal("no probe finished")
		}
	}
}

// expectFirst checks the first probe of a target: it passes when failure is
// empty, and otherwise fails with that in its error.
func expectFirst(t *testing.T, m *Monitor, address netip.AddrPort, c topology.Check, failure string) {
	t.Helper()
	c.Interval = topology.Duration(time.Hour)
	target := targetOf(address, c)
	m.watchOnly(nil)
	m.watchOnly([]model.Watch{{Target: target}})
	status, want := awaitAnswer(t, m, target), model.Up
	if failure != "" {
		want = model.Down
	}
	if status.State != want || !strings.Contains(status.LastError, failure) {
		t.Errorf("%+v: got %s with error %q, want %s with %q", c, status.State, status.LastError, want, failure)
	}
	if len(status.LastError) > maxReasonLength || strings.ContainsAny(status.LastError, "\x00\x1b\r\n") {
		t.Errorf("error %q is not short and printable", status.LastError)
	}
}

func inBothFamilies(t *testing.T, test func(t *testing.T, m *Monitor, host string)) {
	for name, host := range map[string]string{"ipv4": "127.0.0.1", "ipv6": "::1"} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
			if err != nil {
				t.Skipf("loopback lacks %s: %v", host, err)
			}
			listener.Close()
			test(t, startMonitor(t, Options{}), host)
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func addressOf(address net.Addr) netip.AddrPort {
	return netip.MustParseAddrPort(address.String())
}

func listenTCP(t *testing.T, host string) net.Listener {
	listener := must(net.Listen("tcp", net.JoinHostPort(host, "0")))
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serveTCP(t *testing.T, host string, handle func(net.Conn)) netip.AddrPort {
	listener := listenTCP(t, host)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return addressOf(listener.Addr())
}

func staySilent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// serveUDP replies with what answer returns, unless that is nil.
func serveUDP(t *testing.T, host string, answer func([]byte) []byte) netip.AddrPort {
	conn := must(net.ListenPacket("udp", net.JoinHostPort(host, "0")))
	t.Cleanup(func() { conn.Close() })
	go func() {
		request := make([]byte, 1500)
		for {
			n, from, err := conn.ReadFrom(request)
			if err != nil {
				return
			}
			if reply := answer(request[:n]); reply != nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	return addressOf(conn.LocalAddr())
}

func sendBack(request []byte) []byte { return request }
func ignore([]byte) []byte           { return nil }

// refusingTCP and refusingUDP return the port of a connected socket, which
// refuses strangers and which no other process can take meanwhile.
func refusingTCP(t *testing.T, host string) netip.AddrPort {
	server := net.TCPAddrFromAddrPort(serveTCP(t, host, staySilent))
	conn := must(net.DialTCP("tcp", &net.TCPAddr{IP: server.IP}, server))
	t.Cleanup(func() { conn.Close() })
	return addressOf(conn.LocalAddr())
}

func refusingUDP(t *testing.T, host string) netip.AddrPort {
	conn := must(net.Dial("udp", serveUDP(t, host, ignore).String()))
	t.Cleanup(func() { conn.Close() })
	return addressOf(conn.LocalAddr())
}

func (m *Monitor) snapshot() map[model.CheckKey]model.CheckStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	statuses := map[model.CheckKey]model.CheckStatus{}
	for key, w := range m.targets {
		statuses[key] = w.status()
	}
	return statuses
}

// watchOnly drops all other targets.
func (m *Monitor) watchOnly(wanted []model.Watch) {
	others := m.snapshot()
	for _, watch := range wanted {
		delete(others, watch.Key())
	}
	m.Watch(wanted, slices.Collect(maps.Keys(others)))
}
