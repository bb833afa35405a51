//go:build network

package lab_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestParallelLabsWithTheSameAddressesAnswerAtOnce(t *testing.T) {
	for _, network := range []string{"tcp", "udp", "http"} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			segment := lab.NewSegment(t)
			client := segment.NewHost("client", "192.0.2.1/24", "2001:db8::1/64")
			backend := segment.NewHost(network+"-server", "192.0.2.2/24", "2001:db8::2/64").Serve(network, ":80")
			for address, source := range map[string]string{"192.0.2.2:80": "192.0.2.1", "[2001:db8::2]:80": "2001:db8::1"} {
				if name, err := client.Ask(network, address); name != network+"-server" {
					t.Errorf("%s answers %q, %v", address, name, err)
				}
				if got := backend.LastClient(); got != netip.MustParseAddr(source) {
					t.Errorf("the backend saw %s, want %s", got, source)
				}
			}
			backend.Stop()
			if _, err := client.Ask(network, "192.0.2.2:80"); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("a stopped backend gives %v", err)
			}
		})
	}
}

func TestRouterJoinsSegmentsUnlessIsolated(t *testing.T) {
	t.Parallel()
	front, back := lab.NewSegment(t), lab.NewSegment(t)
	client, server := front.NewHost("client", "192.0.2.1/24"), back.NewHost("server", "10.1.0.1/24")
	router := front.NewHost("router", "192.0.2.254/24")
	back.Join(router, "eth1", "10.1.0.254/24")
	router.Forward()
	client.Route("10.1.0.0/24", "192.0.2.254")
	server.Route("default", "10.1.0.254")
	server.Serve("udp", ":53")

	back.Isolate(server)
	if name, err := client.Ask("udp", "10.1.0.1:53"); err == nil {
		t.Errorf("%s answers while isolated", name)
	}
	back.Reconnect(server)
	lab.Eventually(t, func() error {
		_, err := client.Ask("udp", "10.1.0.1:53")
		return err
	})
}

func TestProcessesRunInsideAndEndWithTheTest(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ip")
	var process *lab.Process
	t.Run("owner", func(t *testing.T) {
		host := lab.NewHost(t, "host")
		host.AddAddresses("lo", "192.0.2.7")
		if !host.Holds("192.0.2.7") || host.Holds("192.0.2.8") || !strings.Contains(host.Run("ip", "address"), "192.0.2.7/32") {
			t.Errorf("addresses:\n%s", host.Run("ip", "address"))
		}
		process = host.Start(host.Command("sh", "-c", "ip address; sleep 600"))
		lab.Eventually(t, func() error {
			if !strings.Contains(process.Output(), "192.0.2.7/32") {
				return fmt.Errorf("the output is %q", process.Output())
			}
			return nil
		})
	})
	if process != nil && process.Wait() == nil {
		t.Error("the process was not killed")
	}
}
