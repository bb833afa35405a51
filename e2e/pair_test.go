//go:build kernel || network

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const (
	vip  = "192.0.2.100"
	web4 = vip + ":80"
)

// pair is two gateways that share a pool by VRRP, and a client, on 192.0.2.0/24.
type pair struct {
	high, low  *gateway
	repository repository
	segment    *lab.Segment
	client     *lab.Host
}

const pairSite = `
clusters: site: {}
gateways: high: {cluster: "site", address: "192.0.2.2", address6: "2001:db8::2", priority: 150}
gateways: low: {cluster: "site", address: "192.0.2.3", address6: "2001:db8::3"}
pools: main: {cluster: "site", addresses: "192.0.2.100..192.0.2.199, 198.51.100.0/24, 2001:db8::100/120", vrrp: interval: "%s"}`

func newPair(t testing.TB, interval string) *pair {
	p := &pair{repository: newRepository(t), segment: lab.NewSegment(t)}
	p.high = newGateway(t, p.segment.NewHost("high", "192.0.2.2/24", "2001:db8::2/64"), p.repository.URL())
	p.low = newGateway(t, p.segment.NewHost("low", "192.0.2.3/24", "2001:db8::3/64"), p.repository.URL())
	p.client = p.segment.NewHost("client", "192.0.2.50/24", "2001:db8::50/64")
	p.repository.write("site", fmt.Sprintf(pairSite, interval))
	return p
}

// start lets the gateway of higher priority win before the other one starts, so
// that the other has made no transition yet.
func (p *pair) start() {
	p.high.t.Helper()
	p.high.start()
	p.high.awaitRole(model.Master)
	p.low.start()
	p.low.awaitRole(model.Backup)
}

// awaitRole waits until every router has the role, and knows its master.
func (g *gateway) awaitRole(role model.Role) *status.Status {
	g.t.Helper()
	return g.await("the role "+string(role), func(s *status.Status) bool {
		return len(s.Routers) > 0 && !slices.ContainsFunc(s.Routers, func(r status.Router) bool { return r.Role != role || !r.Master.IsValid() })
	})
}

func (g *gateway) transitions() (sum int) {
	g.t.Helper()
	for _, router := range g.status().Routers {
		sum += int(router.Counters.Transitions)
	}
	return sum
}

func awaitOnlyHolder(holder, other *gateway, addresses ...string) {
	holder.t.Helper()
	for _, address := range addresses {
		holder.awaitAddress(address, true)
		other.awaitAddress(address, false)
	}
}
