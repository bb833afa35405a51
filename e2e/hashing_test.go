//go:build kernel

package e2e

import (
	"fmt"
	"net"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestDestinationHashingServesWhileItsBackendIsDrained(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.backend(1)
	s.backend(2)
	s.repository.push("web", service("web", 100, 1, 2)+`services: web: scheduler: "dh"`)
	s.start()
	open := s.client.Dial("tcp", web4)
	inUse, err := lab.AskOn(open)
	must(t, err)

	s.vipsmith("drain", "web/"+inUse).exits(0)
	expectAnswers(t, s.client, "tcp", web4, 3, map[string]string{"b1": "b2", "b2": "b1"}[inUse])
	_, err = lab.AskOn(open)
	must(t, err)

	t.Log("the drain follows a rename")
	s.repository.push("web", service("www", 100, 1, 2)+`services: www: scheduler: "dh"`)
	s.sync()
	expectAnswers(t, s.client, "tcp", web4, 3, map[string]string{"b1": "b2", "b2": "b1"}[inUse])
	s.vipsmith("undrain", "www/"+inUse).exits(0)
	expect(t, "the table", s.rules(), s.rendered())
	expectAnswers(t, s.client, "tcp", web4, 3, inUse)
}

func TestHashedFlowsSurviveAMoveToAGatewayThatStartedLater(t *testing.T) {
	t.Parallel()
	lab.RequireIPVS(t)
	const backends, flows = 4, 40
	p := newPair(t, emulatedInterval)
	text := `pools: main: {announce: "static", interface: "lo"}
		services: web: {pools: ["main"], vip: "198.51.100.1", method: "dr", scheduler: "mh", schedulerFlags: ["mh-port"], ports: t: port: 80
			check: {type: "tcp", interval: "500ms", timeout: "30s", fall: 1}}`
	var servers []*lab.Backend
	for n := 11; n < 11+backends; n++ {
		host := p.segment.NewHost(fmt.Sprint("b", n), fmt.Sprintf("192.0.2.%d/24", n))
		host.AcceptDirect("198.51.100.1")
		servers = append(servers, host.Serve("tcp", ":80"))
		text += fmt.Sprintf("\nservices: web: backends: b%d: address: \"192.0.2.%[1]d\"", n)
	}
	p.repository.push("web", text)
	p.high.start()
	p.high.awaitWeights("192.0.2.11=10 192.0.2.12=10 192.0.2.13=10 192.0.2.14=10")
	servers[1].Stop()
	const oneDown = "192.0.2.11=10 192.0.2.12=0 192.0.2.13=10 192.0.2.14=10"
	p.high.awaitWeights(oneDown)
	p.low.start()
	p.low.awaitWeights(oneDown)

	p.client.Route("198.51.100.1", "192.0.2.2")
	served := map[net.Conn]string{}
	for range flows {
		conn := p.client.Dial("tcp", "198.51.100.1:80")
		name, err := lab.AskOn(conn)
		must(t, err)
		served[conn] = name
	}
	p.client.Route("198.51.100.1", "192.0.2.3")
	for conn, want := range served {
		name, err := lab.AskOn(conn)
		must(t, err)
		expect(t, "the backend", name, want)
	}
}
