//go:build kernel

package e2e

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestTheLinksOfDefaultRoutesAreGuardedButNotAgainstBackends(t *testing.T) {
	t.Parallel()
	s, outside, far := newSite(t, "http"), lab.NewSegment(t), lab.NewSegment(t)
	s.backend(1)
	outside.Join(s.Host, "eth2", "198.51.100.2/24", "2001:db8:2::2/64")
	router := outside.NewHost("router", "198.51.100.1/24", "2001:db8:2::1/64")
	far.Join(router, "eth1", "10.2.0.254/24")
	router.Forward()
	distant := far.NewHost("distant", "10.2.0.1/24")
	distant.Route("default", "10.2.0.254")
	s.Route("default", "2001:db8:2::1")
	s.Route("10.2.0.0/24", "198.51.100.1")
	for _, via := range []string{"198.51.100.2", "2001:db8:2::2"} {
		router.Route("default", via)
	}
	s.repository.push("web", inBothFamilies("web", 100, 1, tcpAndUDP)+`services: web: backends: distant: {address: "10.2.0.1", fallback: true}`)
	s.once().exits(0)

	expectUnreachable(t, router, "10.1.0.1:8080", "[fd00::1]:8080")
	expectAnswers(t, router, "tcp", web4, 1, "b1")
	expectAnswers(t, distant, "tcp", "10.1.0.1:8080", 1, "b1")
}
