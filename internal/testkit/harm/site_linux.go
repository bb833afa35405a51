package harm

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const documents = `package topology

clusters: site: {}
gateways: gw: {cluster: "site", address: "192.0.2.2", address6: "2001:db8::2"}
pools: main: {cluster: "site", addresses: "192.0.2.100..192.0.2.199, 2001:db8::100/120"}
services: [string]: pools: ["main"]
services: web: {vip: "192.0.2.100", vrid: 100, ports: main: {port: 80, targetPort: 8000}, check: {type: "http", path: "/healthz"}
	backends: {b1: address: "10.1.0.1", b2: address: "10.1.0.2", sorry: {address: "10.1.0.1", ports: main: 8503, fallback: true, check: type: "none"}}}
services: tls: {vip: "192.0.2.101", vrid: 101, ports: main: port: 8443, check: {type: "https", insecure: true}, backends: b1: address: "10.1.0.1"}
services: dns: {vip: "192.0.2.102", vrid: 102, ports: main: {port: 53, protocol: "udp"}, check: {type: "dns", query: "web.example"}, backends: b1: address: "10.1.0.1"}
services: lines: {vip: "192.0.2.103", vrid: 103, ports: main: port: 8080, check: {type: "tcp", send: "who\n", expect: "b1"}, backends: b1: address: "10.1.0.1"}
services: plain: {vip: "192.0.2.104", vrid: 104, ports: main: port: 8080, scheduler: "rr", backends: {b1: address: "10.1.0.1", b2: address: "10.1.0.2"}}
services: masked: {vip: "192.0.2.105", vrid: 105, ports: main: port: 8080, snat: true, backends: b3: address: "10.1.0.3"}
services: direct: {vip: "192.0.2.106", vrid: 106, ports: main: port: 8080, method: "dr", check: type: "tcp", backends: b4: address: "10.1.0.4"}
services: tunneled: {vip: "192.0.2.107", vrid: 107, ports: main: port: 8080, method: "tunnel", backends: b5: address: "10.1.0.5"}
services: own: {vip: "192.0.2.108", vrid: 108, notify: ["on-role"]}
`

// A Site is one gateway with a service of each kind, its backends, a client, and a stranger on the pool's link.
type Site struct {
	Gateway, Client *lab.Host
	// Backends holds b1 to b5.
	Backends   []*lab.Host
	t          testing.TB
	repository *gittest.Repository
	stateDir   string
}

// NewSite starts an agent, and returns once every service answers.
func NewSite(t testing.TB, binary string) *Site {
	lab.RequireIPVS(t)
	front, back, checkDir := lab.NewSegment(t), lab.NewSegment(t), t.TempDir()
	s := &Site{t: t, repository: gittest.New(t), stateDir: t.TempDir()}
	s.Gateway, s.Client = front.NewHost("gw", "192.0.2.2/24", "2001:db8::2/64"), front.NewHost("client", "192.0.2.50/24", "2001:db8::50/64")
	back.Join(s.Gateway, "eth1", "10.1.0.254/24")
	s.Gateway.Serve("tcp", ":8080")
	stranger := front.NewHost("stranger", "192.0.2.150/24", "2001:db8::150/64")
	stranger.Run("ip", "link", "set", "eth0", "address", strangerMAC)
	stranger.Serve("tcp", ":8080")
	for n := 1; n <= 5; n++ {
		host := back.NewHost(fmt.Sprint("b", n), fmt.Sprintf("10.1.0.%d/24", n))
		s.Backends = append(s.Backends, host)
		s.serve(host)
		if n <= 2 {
			host.Route("default", "10.1.0.254")
		} else if n >= 4 {
			front.Join(host, "eth1", fmt.Sprintf("192.0.2.1%d/24", n))
		}
	}
	s.Backends[3].AcceptDirect("192.0.2.106")
	s.Backends[4].AcceptIPIP("192.0.2.107")
	s.must(os.WriteFile(filepath.Join(checkDir, "on-role"), []byte("#!/bin/sh\n"), 0o700))
	s.repository.Write("layers/10-base/site.cue", documents)
	s.repository.Commit("Start")
	s.Gateway.Start(s.Gateway.Command(binary, "agent", "--host", "gw", "--source", s.repository.URL(), "--state-dir", s.stateDir, "--check-dir", checkDir, "--interval", "1h"))
	for service := range addresses {
		s.await(service)
	}
	return s
}

func (s *Site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Site) serve(host *lab.Host) {
	host.Serve("tcp", ":8080")
	web := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch time.Sleep(20 * time.Millisecond); {
		case r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port == 8503:
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.Contains(r.Host, "example"):
			w.WriteHeader(http.StatusMisdirectedRequest)
		case r.URL.Path != "/" && r.URL.Path != "/healthz":
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintln(w, host.Name)
	})
	for _, port := range []string{":8000", ":8503", ":8443"} {
		server := &httptest.Server{Listener: host.Listen("tcp", port), Config: &http.Server{Handler: web, ErrorLog: log.New(io.Discard, "", 0)}}
		if port == ":8443" {
			server.StartTLS()
		} else {
			server.Start()
		}
		s.t.Cleanup(server.Close)
	}
	names := &dns.Server{PacketConn: host.ListenPacket("udp", ":53"), Handler: dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		code := dns.RcodeNameError
		if question.Question[0].Name == "web.example." {
			code = dns.RcodeSuccess
		}
		_ = w.WriteMsg(new(dns.Msg).SetRcode(question, code)) // the client notices a lost reply
	})}
	go names.ActivateAndServe() //nolint:errcheck // it only reports being stopped
}

var addresses = map[string]string{
	"web": "192.0.2.100:80", "tls": "192.0.2.101:8443", "dns": "192.0.2.102:53", "lines": "192.0.2.103:8080", "plain": "192.0.2.104:8080",
	"masked": "192.0.2.105:8080", "direct": "192.0.2.106:8080", "tunneled": "192.0.2.107:8080", "own": "192.0.2.108:8080",
	"stranger": "192.0.2.150:8080", "stranger6": "[2001:db8::150]:8080",
}

// ask makes one request of a service, on a new connection.
func (s *Site) ask(service string) error {
	network := cmp.Or(map[string]string{"web": "http", "dns": "udp"}[service], "tcp")
	if service != "tls" && service != "dns" {
		name, err := s.Client.Ask(network, addresses[service])
		if err == nil && strings.HasPrefix(service, "stranger") && name != "stranger" {
			return fmt.Errorf("%s answers in the stranger's place", name)
		}
		return err
	}
	conn, err := s.Client.DialContext(s.t.Context(), network, addresses[service])
	if err != nil {
		return err
	}
	defer conn.Close()
	if service == "dns" {
		_, _, err = new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion("web.example.", dns.TypeA), &dns.Conn{Conn: conn})
	}
	return err
}

func (s *Site) await(service string) {
	s.t.Helper()
	lab.Eventually(s.t, func() error { return s.ask(service) })
}
