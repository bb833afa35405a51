package health

import (
	"bufio"
	"crypto/md5"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/vipsmith/vipsmith/topology"
)

func TestTCP(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
		silent, refusing := serveTCP(t, host, staySilent), refusingTCP(t, host)
		expectFirst(t, m, silent, topology.Check{Type: "tcp"}, "")
		expectFirst(t, m, refusing, topology.Check{Type: "tcp"}, "refused")
		expectFirst(t, m, refusing, topology.Check{Type: "tcp", Port: silent.Port()}, "")
		expectFirst(t, m, silent, topology.Check{Type: "tcp", Send: "hello"}, "")
		expectFirst(t, m, silent, topology.Check{Type: "tcp", Expect: ".", Timeout: brief}, "timed out after 50ms")
		expectFirst(t, m, silent, topology.Check{Type: "tcp", Expect: "("}, "expect: ")
		expectFirst(t, m, silent, topology.Check{Type: "smtp"}, "unknown check type")

		chatty := serveTCP(t, host, func(conn net.Conn) {
			fmt.Fprint(conn, "you said ")
			line, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, line)
			if line != "bye\n" {
				staySilent(conn)
			}
		})
		expectFirst(t, m, chatty, topology.Check{Type: "tcp", Send: "ping\n", Expect: "^you said p.ng"}, "")
		expectFirst(t, m, chatty, topology.Check{Type: "tcp", Send: "bye\n", Expect: "ping"}, `reply "you said bye\n" does not match`)

		verbose := serveTCP(t, host, func(conn net.Conn) {
			fmt.Fprint(conn, strings.Repeat("\x1b", maxReplySize)+"ok")
			staySilent(conn)
		})
		expectFirst(t, m, verbose, topology.Check{Type: "tcp", Expect: "ok"}, `reply "\x1b`)
	})
}

func TestUDP(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
		echoing, silent, refusing := serveUDP(t, host, sendBack), serveUDP(t, host, ignore), refusingUDP(t, host)
		expectFirst(t, m, echoing, topology.Check{Type: "udp", Send: "ping", Expect: "^ping$"}, "")
		expectFirst(t, m, echoing, topology.Check{Type: "udp", Send: "ping", Expect: "pong"}, `reply "ping" does not match`)
		expectFirst(t, m, echoing, topology.Check{Type: "udp", Expect: "^$"}, "")
		expectFirst(t, m, echoing, topology.Check{Type: "udp", Send: "ping"}, "")
		expectFirst(t, m, silent, topology.Check{Type: "udp", Timeout: brief * 10}, "")
		expectFirst(t, m, silent, topology.Check{Type: "udp", Expect: ".*", Timeout: brief}, "timed out")
		expectFirst(t, m, refusing, topology.Check{Type: "udp"}, "refused")
	})
}

func newWebServer(t *testing.T, host string) *httptest.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("/who", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %s host=%s", r.Method, r.RequestURI, r.Host)
		if r.TLS != nil {
			fmt.Fprintf(w, " sni=%s", r.TLS.ServerName)
		}
	})
	routes.Handle("/moved", http.RedirectHandler("/who", http.StatusFound))
	routes.HandleFunc("/hints", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusNoContent)
	})
	routes.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "head"+strings.Repeat(".", maxBodySize)+"tail")
	})
	routes.HandleFunc("/headers", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Padding", strings.Repeat(".", maxResponseSize))
	})
	routes.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	server := &httptest.Server{Listener: listenTCP(t, host), Config: &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0)}}
	t.Cleanup(server.Close)
	return server
}

func TestHTTP(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
		t.Setenv("HTTP_PROXY", "http://"+refusingTCP(t, host).String())
		server := newWebServer(t, host)
		server.Start()
		address := addressOf(server.Listener.Addr())
		for _, test := range []struct {
			check   topology.Check
			failure string
		}{
			{topology.Check{Path: "/who", Expect: regexp.QuoteMeta("host=" + address.String())}, ""},
			{topology.Check{Path: "/who?a=%20", Host: "web.test", Expect: `^GET /who\?a=%20 host=web.test$`}, ""},
			{topology.Check{Path: "/who", Expect: "nobody"}, "does not match"},
			{topology.Check{Path: "/who", Status: []int{204}}, "status 200"},
			{topology.Check{Path: "/absent"}, "status 404 Not Found"},
			{topology.Check{Path: "/absent", Status: []int{200, 404}}, ""},
			{topology.Check{Path: "/moved"}, "status 302"},
			{topology.Check{Path: "/hints"}, ""},
			{topology.Check{Path: "/who?é", Expect: "/who"}, ""},
			{topology.Check{Path: "/large", Expect: "head"}, ""},
			{topology.Check{Path: "/large", Expect: "tail"}, "does not match"},
			{topology.Check{Path: "/headers"}, "read the response"},
			{topology.Check{Path: "/hang", Timeout: brief}, "timed out"},
			{topology.Check{Path: "/who\r\nInjected: yes"}, "path: "},
		} {
			test.check.Type = "http"
			expectFirst(t, m, address, test.check, test.failure)
		}
		expectFirst(t, m, refusingTCP(t, host), topology.Check{Type: "http"}, "refused")
		expectFirst(t, m, address, topology.Check{Type: "https", Insecure: true}, "TLS handshake")

		rude := serveTCP(t, host, func(conn net.Conn) {
			fmt.Fprintf(conn, "HTTP/1.1 500 \x1b[2J%s\r\n\r\n", strings.Repeat("é", 500))
			staySilent(conn)
		})
		expectFirst(t, m, rude, topology.Check{Type: "http"}, "status 500 ?[2Jéé")
	})
}

func TestHTTPAcceptsWhatCurlAndKeepalivedDo(t *testing.T) {
	m := startMonitor(t, Options{})
	for _, reply := range []string{
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\n\r\nok",
		"HTTP/1.1 200 OK\r\nno colon here\r\nBad Name : \x01\r\n\r\nok",
		"HTTP/1.0 200\n\nok",
		"HTTP/1.1  200 OK\r\nContent-Length: 2\r\nContent-Length: two\r\n\r\nok, and more",
		"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nok",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: identity, Chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
	} {
		server := serveTCP(t, "127.0.0.1", func(conn net.Conn) {
			if request, _ := bufio.NewReader(conn).ReadString('\n'); request == "GET /up/100% HTTP/1.1\r\n" {
				fmt.Fprint(conn, reply)
			}
		})
		expectFirst(t, m, server, topology.Check{Type: "http", Path: "/up/100%", Expect: "^ok$"}, "")
	}
	terse := serveTCP(t, "127.0.0.1", func(conn net.Conn) {
		_, _ = bufio.NewReader(conn).ReadString('\n')
		fmt.Fprint(conn, "HTTP/1.0 200 OK\r\nServer: terse\r\n")
	})
	expectFirst(t, m, terse, topology.Check{Type: "http"}, "")
	ssh := serveTCP(t, "127.0.0.1", func(conn net.Conn) {
		fmt.Fprint(conn, "SSH-2.0 200 OK\r\n\r\n")
		staySilent(conn)
	})
	expectFirst(t, m, ssh, topology.Check{Type: "http"}, "no HTTP status line")
}

func TestHTTPSAcceptsAnOldServer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pem")
	command := exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=old", "-set_serial", "-5", "-keyout", file+".key", "-out", file)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	m := startMonitor(t, Options{})
	for _, version := range []uint16{tls.VersionTLS10, tls.VersionTLS12} {
		server := newWebServer(t, "127.0.0.1")
		server.TLS = &tls.Config{
			Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(file, file+".key"))},
			MinVersion:   version, MaxVersion: version, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA},
		}
		server.StartTLS()
		expectFirst(t, m, addressOf(server.Listener.Addr()), topology.Check{Type: "https", Path: "/who", Insecure: true}, "")
	}
}

func TestHTTPS(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
		server := newWebServer(t, host)
		server.StartTLS()
		address := addressOf(server.Listener.Addr())
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/who"}, "certificate")
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/who", Insecure: true, Host: "web.test:8443", Expect: "host=web.test:8443 sni=web.test$"}, "")
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/absent", Insecure: true}, "status 404")

		m.prober.roots = x509.NewCertPool()
		m.prober.roots.AddCert(server.Certificate())
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/who", Expect: "sni=$"}, "")
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/who", Host: "example.com"}, "")
		expectFirst(t, m, address, topology.Check{Type: "https", Path: "/who", Host: "web.test"}, "not web.test")
	})
}

func answerDNS(w dns.ResponseWriter, request *dns.Msg) {
	reply, question := new(dns.Msg).SetReply(request), request.Question[0]
	switch {
	case question.Name == "." && question.Qtype == dns.TypeSOA:
	case question.Name == "broken.test.":
		reply.Rcode = dns.RcodeServerFailure
	case question.Name == "long.test." && w.LocalAddr().Network() == "udp":
		reply.Truncated = true
	case question.Name != "absent.test." && question.Qtype == dns.TypeA:
		reply.Answer = []dns.RR{must(dns.NewRR(question.Name + " A 192.0.2.1")), must(dns.NewRR(question.Name + " A 192.0.2.2"))}
	default:
		reply.Rcode = dns.RcodeNameError
	}
	_ = w.WriteMsg(reply)
}

func serveDNS(t *testing.T, host string) netip.AddrPort {
	var streams net.Listener
	var datagrams net.PacketConn
	eventually(t, "one port is free for TCP and UDP", func() bool {
		var err error
		streams = listenTCP(t, host)
		datagrams, err = net.ListenPacket("udp", streams.Addr().String())
		return err == nil
	})
	t.Cleanup(func() { datagrams.Close() })
	for _, server := range []*dns.Server{{Listener: streams}, {PacketConn: datagrams}} {
		server.Handler = dns.HandlerFunc(answerDNS)
		go func() { _ = server.ActivateAndServe() }()
	}
	return addressOf(streams.Addr())
}

func TestDNS(t *testing.T) {
	inBothFamilies(t, func(t *testing.T, m *Monitor, host string) {
		server := serveDNS(t, host)
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "."}, "")
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "web.test", Expect: `^192\.0\.2\.2$`}, "")
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "long.test", Expect: `^192\.0\.2\.1$`}, "")
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "web.test", Expect: "web"}, `"192.0.2.1, 192.0.2.2" does not match`)
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "absent.test"}, "NXDOMAIN")
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "broken.test"}, "SERVFAIL")
		expectFirst(t, m, server, topology.Check{Type: "dns", Query: "a..b"}, "not a domain name")
		expectFirst(t, m, serveUDP(t, host, sendBack), topology.Check{Type: "dns"}, "not a DNS response")
		expectFirst(t, m, serveUDP(t, host, ignore), topology.Check{Type: "dns", Timeout: brief}, "timed out")
		expectFirst(t, m, refusingUDP(t, host), topology.Check{Type: "dns"}, "refused")
	})
}

func TestDigest(t *testing.T) {
	sumOf := func(text string) string { return fmt.Sprintf("%x", md5.Sum([]byte(text))) }
	large := "head" + strings.Repeat(".", 4*maxResponseSize)
	serve := func(response string, then func(net.Conn)) netip.AddrPort {
		return serveTCP(t, "127.0.0.1", func(conn net.Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n"+response)
			then(conn)
		})
	}
	m := startMonitor(t, Options{})
	for _, address := range []netip.AddrPort{
		serve("\r\n"+large, func(net.Conn) {}),
		serve(fmt.Sprintf("Content-Length: %d\r\n\r\n%smore", len(large), large), staySilent),
		serve(fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n4\r\nhead\r\n%x\r\n%s\r\n0\r\n\r\n", len(large)-4, large[4:]), staySilent),
	} {
		expectFirst(t, m, address, topology.Check{Type: "http", Digest: sumOf(large)}, "")
		expectFirst(t, m, address, topology.Check{Type: "http", Digest: sumOf(large), Expect: "^head"}, "")
		expectFirst(t, m, address, topology.Check{Type: "http", Digest: sumOf(large), Expect: "tail"}, "does not match")
		expectFirst(t, m, address, topology.Check{Type: "http", Digest: sumOf(large[:maxBodySize])}, "digest is "+sumOf(large))
		expectFirst(t, m, address, topology.Check{Type: "http", Digest: sumOf(large), Status: []int{204}}, "status 200")
	}
	expectFirst(t, m, serve("\r\nopen", staySilent), topology.Check{Type: "http", Digest: sumOf("open"), Timeout: brief}, "timed out")
	expectFirst(t, m, serve(large, staySilent), topology.Check{Type: "http", Digest: sumOf("")}, "read the response")
}

func TestEveryRequestMustPass(t *testing.T) {
	m, server := startMonitor(t, Options{}), newWebServer(t, "127.0.0.1")
	server.Start()
	address := addressOf(server.Listener.Addr())
	good := topology.Request{Path: "/absent", Status: []int{404}}
	for failure, last := range map[string]topology.Request{
		"":                              {Path: "/who", Host: "web.test", Expect: "host=web.test"},
		"GET /moved: status 302":        {Path: "/moved"},
		"GET web.test/who: reply":       {Path: "/who", Host: "web.test", Expect: "nobody"},
		"GET /large: the body's digest": {Path: "/large", Digest: strings.Repeat("0", 32)},
		"GET /who: expect: ":            {Path: "/who", Expect: "("},
	} {
		expectFirst(t, m, address, topology.Check{Type: "http", Path: "/who", Expect: "^GET /who", Requests: []topology.Request{good, last}}, failure)
	}
	expectFirst(t, m, address, topology.Check{Type: "http", Path: "/hang", Timeout: brief, Requests: []topology.Request{good}}, "GET /hang: timed out after 50ms")
}
