//go:build kernel

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
)

// site is one gateway, between a client on 192.0.2.0/24 and backends on 10.1.0.0/24.
type site struct {
	*gateway
	repository repository
	server     *gittest.Server
	client     *lab.Host
	front      *lab.Segment
	back       *lab.Segment
}

const staticSite = `
clusters: site: {}
gateways: gw: {cluster: "site", address: "192.0.2.2", address6: "2001:db8::2"}
pools: main: {cluster: "site", addresses: "192.0.2.100..192.0.2.199, 2001:db8::100..2001:db8::199", announce: "static"}
services: [string]: pools: ["main"]`

// newSite serves the repository over "http" or "ssh". Its pool is "static", and
// every service is in it.
func newSite(t testing.TB, scheme string) *site {
	t.Helper()
	lab.RequireIPVS(t)
	s := &site{repository: newRepository(t), front: lab.NewSegment(t), back: lab.NewSegment(t)}
	host := s.front.NewHost("gw", "192.0.2.2/24", "2001:db8::2/64")
	s.back.Join(host, "eth1", "10.1.0.254/24", "fd00::fe/64")
	s.client = s.front.NewHost("client", "192.0.2.50/24", "2001:db8::50/64")
	server, flags := serveGit(host, s.repository, scheme)
	s.server, s.gateway = server, newGateway(t, host, server.URL, flags...)
	s.repository.write("site", staticSite)
	return s
}

// backend adds the host bN at 10.1.0.N and fd00::N, which routes through the
// gateway and answers on TCP and UDP port 8080.
func (s *site) backend(n int) *lab.Host {
	host := s.back.NewHost(fmt.Sprint("b", n), fmt.Sprintf("10.1.0.%d/24", n), fmt.Sprintf("fd00::%d/64", n))
	host.Route("default", "10.1.0.254")
	host.Route("default", "fd00::fe")
	host.Serve("tcp", ":8080")
	host.Serve("udp", ":8080")
	return host
}

// service is a TCP service on port 80 of 192.0.2.LAST, with the numbered backends.
func service(name string, last int, backends ...int) string {
	text := fmt.Sprintf("services: %s: {vip: \"192.0.2.%d\", ports: main: {port: 80, targetPort: 8080}}\n", name, last)
	for _, n := range backends {
		text += fmt.Sprintf("services: %s: backends: b%d: address: \"10.1.0.%[2]d\"\n", name, n)
	}
	return text
}

func sortedLines(text string) string {
	return strings.Join(slices.Sorted(strings.Lines(text)), "")
}

func (g *gateway) rules() string {
	g.t.Helper()
	return sortedLines(g.Run("ipvsadm", "-Sn"))
}

func (g *gateway) awaitRules(want string) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		if got := sortedLines(string(g.table().IPVSAdm())); got != sortedLines(want) {
			return fmt.Errorf("the kernel holds:\n%swant:\n%s", got, sortedLines(want))
		}
		return nil
	})
}

func (s *site) rendered() string {
	s.t.Helper()
	return sortedLines(s.repository.vipsmith("render", "--host", s.Name, "--format", "ipvsadm").exits(0).stdout)
}

// expectAnswers makes new connections, and checks who answers them.
func expectAnswers(t testing.TB, client *lab.Host, network, address string, connections int, want ...string) {
	t.Helper()
	answered := map[string]bool{}
	for range connections {
		name, err := client.Ask(network, address)
		must(t, err)
		answered[name] = true
	}
	if got := slices.Sorted(maps.Keys(answered)); !slices.Equal(got, want) {
		t.Fatalf("%s %s is answered by %v, want %v", network, address, got, want)
	}
}

func (s *site) keepAsking() (finish func()) { return keepAskingAt(s.t, s.client, web4) }

// table is quicker than rules, as it starts no process.
func (g *gateway) table() render.Table {
	g.t.Helper()
	ipvs, err := kernel.Open(g.Path())
	must(g.t, err)
	defer ipvs.Close()
	table, err := ipvs.Table(g.t.Context())
	must(g.t, err)
	return table
}
