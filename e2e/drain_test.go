//go:build kernel

package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// download has a backend stream numbered lines, until the result is called. That
// ends the stream, and checks that every line arrived, in order.
func download(t testing.TB, client *lab.Host, address string, server net.Listener) (finish func()) {
	t.Helper()
	conn := client.Dial("tcp", address)
	stream, err := server.Accept()
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	sent, received := make(chan string, 1), make(chan string, 1)
	go func() {
		var all strings.Builder
		for i := 0; ctx.Err() == nil; i++ {
			fmt.Fprintf(io.MultiWriter(&all, stream), "%0999d\n", i)
			time.Sleep(20 * time.Millisecond)
		}
		_ = stream.Close()
		sent <- all.String()
	}()
	go func() {
		all, _ := io.ReadAll(conn)
		_ = conn.Close()
		received <- string(all)
	}()
	return func() {
		t.Helper()
		cancel()
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		if got, want := <-received, <-sent; got != want {
			t.Fatalf("the download has %d of %d bytes", len(got), len(want))
		}
	}
}

func (g *gateway) drain(command, service, backend string) {
	g.t.Helper()
	expect(g.t, command, g.call(model.Request{Command: command, Target: model.Drain{Service: service, Backend: backend}}).Error, "")
}

func TestARemovedBackendFinishesItsDownloadAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	files := s.backend(1).Listen("tcp", ":81")
	s.backend(2)
	s.backend(3)
	s.repository.push("web", service("web", 100, 1)+`services: web: backends: b1: ports: main: 81`)
	s.start()
	finish := download(t, s.client, web4, files)

	s.repository.push("web", service("web", 100, 2))
	s.sync()
	expect(t, "the weights", s.weights(), "10.1.0.1=0 10.1.0.2=10")
	deadline := s.status().Services[0].Leaving[0].Deadline
	s.kill()
	s.start()
	now := s.await("the count", func(now *status.Status) bool { return now.Services[0].Leaving[0].Connections == 1 })
	expect(t, "the deadline is kept", now.Services[0].Leaving[0].Deadline.Equal(deadline), true)
	expect(t, "writes", now.Counters.Writes, 0)
	finish()
	s.awaitWeights("10.1.0.2=10")

	t.Log("a connection that never ends is cut at the deadline")
	lasting := s.client.Dial("tcp", web4)
	s.repository.push("web", service("web", 100, 3)+`services: web: drainTimeout: "1s"`)
	s.sync()
	s.awaitWeights("10.1.0.3=10")
	if name, err := lab.AskOn(lasting); err == nil {
		t.Errorf("%s still answers", name)
	}
}

func TestDrainWaitsForConnectionsAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.backend(1)
	s.repository.push("web", service("web", 100, 1)+service("www", 101, 1))
	s.start()
	lasting := s.client.Dial("tcp", web4)

	s.vipsmith("drain", "web/b11").exits(1, `did you mean "web/b1"`)
	waiting := s.Start(s.Command(binary(t), "drain", "--address", "10.1.0.1", "--reason", "patching", "--wait", "--state-dir", s.stateDir))
	awaitOutput(t, waiting, "1 connection left", `"www" has no backend left`)
	_, err := lab.AskOn(lasting)
	must(t, err)
	must(t, lasting.Close())
	must(t, waiting.Wait())

	s.kill()
	s.start()
	s.vipsmith("status").exits(0, "10.1.0.1: patching", "drained")
	expect(t, "the weights", s.weights(), "10.1.0.1=0")
	s.vipsmith("undrain", "--address", "10.1.0.1").exits(0)
	expect(t, "the weights", s.weights(), "10.1.0.1=10")

	before := s.status().Counters.Writes
	s.vipsmith("drain", "web/b1", "--for", "1s").exits(0)
	s.awaitWeights("10.1.0.1=10")
	s.await("the drain and its end", func(now *status.Status) bool { return now.Counters.Writes == before+2 && len(now.Drains) == 0 })

	s.repository.push("twin", `services: web: backends: twin: address: "10.1.0.1"`)
	s.sync()
	s.vipsmith("drain", "web/twin", "--wait").exits(1, "for its other backends")
}

func awaitAnswerOn(t testing.TB, flow net.Conn, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if name, err := lab.AskOn(flow); name != want {
			return fmt.Errorf("%q answers: %w", name, err)
		}
		return nil
	})
}

func TestDrainingMovesTheClientsThatWeightZeroDoesNot(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	for n := 1; n <= 3; n++ {
		s.backend(n)
	}
	syslog := func(backends ...int) string {
		return service("syslog", 101, backends...) + `services: syslog: {drainTimeout: "1s", ports: main: protocol: "udp"}`
	}
	s.repository.write("syslog", syslog(1, 2, 3))
	s.repository.push("others", service("sticky", 100, 1, 2)+service("sh", 102, 1, 2, 3)+service("mh", 103, 1, 2, 3)+`
		services: sticky: persistence: timeout: "1h"
		services: sh: {scheduler: "sh", schedulerFlags: ["sh-port"]}
		services: mh: {scheduler: "mh", schedulerFlags: ["mh-port"]}`)
	s.start()

	t.Log("a persistent client")
	pinned, err := s.client.Ask("tcp", web4)
	must(t, err)
	s.drain(model.DrainCommand, "sticky", pinned)
	expectAnswers(t, s.client, "tcp", web4, 3, map[string]string{"b1": "b2", "b2": "b1"}[pinned])
	s.drain(model.UndrainCommand, "sticky", pinned)

	t.Log("clients that hash to the backend")
	for name, address := range map[string]string{"sh": "192.0.2.102:80", "mh": "192.0.2.103:80"} {
		s.drain(model.DrainCommand, name, "b1")
		expectAnswers(t, s.client, "tcp", address, 300, "b2", "b3")
		s.drain(model.UndrainCommand, name, "b1")
	}
	expect(t, "the table after the drains", s.rules(), s.rendered())

	t.Log("a steady UDP flow, drained by hand and then removed in git")
	s.drain(model.DrainCommand, "syslog", "b2")
	s.drain(model.DrainCommand, "syslog", "b3")
	flow := s.client.Dial("udp", "192.0.2.101:80")
	awaitAnswerOn(t, flow, "b1")
	s.drain(model.UndrainCommand, "syslog", "b2")
	s.drain(model.DrainCommand, "syslog", "b1")
	awaitAnswerOn(t, flow, "b2")
	s.drain(model.UndrainCommand, "syslog", "b3")
	s.repository.push("syslog", syslog(1, 3))
	s.sync()
	awaitAnswerOn(t, flow, "b3")
}

func TestSNATReachesABackendWithNoRouteBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	backend := s.back.NewHost("b1", "10.1.0.1/24", "fd00::1/64").Serve("tcp", ":8080")
	const web = `services: web: {vip: "192.0.2.100, 2001:db8::100", snat: %t, ports: http: {port: 80, targetPort: 8080}
		backends: {four: address: "10.1.0.1", six: address: "fd00::1"}}`
	s.repository.push("web", fmt.Sprintf(web, true))
	s.Run("nft", "add", "table", "inet", "theirs")
	s.start("--resync", "500ms")
	for address, source := range map[string]string{web4: "10.1.0.254", "[2001:db8::100]:80": "fd00::fe"} {
		expectAnswers(t, s.client, "tcp", address, 1, "b1")
		expect(t, "the source that the backend sees", backend.LastClient().String(), source)
	}

	s.Run("nft", "delete", "table", "inet", "vipsmith")
	s.await("a repair", func(now *status.Status) bool { return now.Counters.Drift == 1 })
	expectAnswers(t, s.client, "tcp", web4, 1, "b1")

	s.repository.push("web", fmt.Sprintf(web, false))
	s.sync()
	ruleset := s.Run("nft", "list", "ruleset")
	expect(t, "masquerading", strings.Contains(ruleset, "masquerade"), false)
	must(t, contains(ruleset, "table inet theirs"))
}
