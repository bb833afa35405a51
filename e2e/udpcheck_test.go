//go:build network

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestASilentUDPServiceIsUpOnlyWhileItsHostLives(t *testing.T) {
	t.Parallel()
	near, far, r := lab.NewSegment(t), lab.NewSegment(t), newRepository(t)
	g := newGateway(t, near.NewHost("gw", "192.0.2.2/24", "2001:db8::2/64"), r.URL())
	router := near.NewHost("router", "192.0.2.1/24")
	far.Join(router, "eth1", "10.1.0.254/24")
	router.Forward()
	g.Route("10.1.0.0/24", "192.0.2.1")
	distant, deaf := far.NewHost("distant", "10.1.0.1/24"), near.NewHost("deaf", "192.0.2.11/24", "2001:db8::11/64")
	distant.Route("default", "10.1.0.254")
	deaf.Run("nft", "add table inet f { chain c { type filter hook input priority 0; icmp type echo-request drop; icmpv6 type echo-request drop; }; }")
	for _, host := range []*lab.Host{distant, deaf} {
		host.ListenPacket("udp", ":514")
	}
	r.push("log", `services: log: {vip: "192.0.2.100, 2001:db8::100", ports: u: {port: 514, protocol: "udp"}
		check: {type: "udp", interval: "300ms", timeout: "300ms"}
		backends: {a: address: "10.1.0.1", b: address: "10.1.0.2", c: address: "192.0.2.11", d: address: "192.0.2.12", e: address: "2001:db8::11"}}`)
	g.start()
	awaitHealth := func(want string) {
		g.await(want, func(s *status.Status) bool {
			var got []string
			for _, service := range s.Services {
				for _, backend := range service.Backends {
					got = append(got, fmt.Sprint(backend.Name, "=", backend.Health.State))
				}
			}
			return strings.Join(got, " ") == want
		})
	}
	awaitHealth("a=up b=down c=up d=down e=up")
	near.Isolate(deaf)
	far.Isolate(distant)
	awaitHealth("a=down b=down c=down d=down e=down")
}
