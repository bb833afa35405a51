//go:build kernel

package kernel_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// These tests pin the kernel behaviour that draining relies on.

// draining is a service whose clients are all on b1, and may move to b2.
type draining struct {
	site
	service render.VirtualService
}

func newDraining(t *testing.T, protocol topology.Protocol, scheduling render.Scheduling) draining {
	t.Helper()
	d := draining{newSite(t), service(protocol, web4, nat("10.1.0.1:8080"))}
	d.addBackend(1)
	d.addBackend(2)
	d.service.Scheduling = scheduling
	d.converge(d.service)
	return d
}

func (d draining) zeroWeight() {
	d.service.Destinations = []render.Destination{weighted(0, nat("10.1.0.1:8080")), nat("10.1.0.2:8080")}
	d.converge(d.service)
}

func (d draining) remove() {
	d.service.Destinations = []render.Destination{nat("10.1.0.2:8080")}
	d.converge(d.service)
}

func (g gateway) awaitLoad(of render.VirtualService, want model.Load) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		if got := g.stats(of).Destinations[0].Load; got != want {
			return fmt.Errorf("load %+v, want %+v", got, want)
		}
		return nil
	})
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetDeadline(time.Now().Add(300*time.Millisecond)))
	_, err := io.WriteString(conn, "who\n")
	must(t, err)
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("want silence, got an answer or the error %v", err)
	}
}

func TestTCPOutlivesWeightZeroButNotDeletion(t *testing.T) {
	t.Parallel()
	d := newDraining(t, topology.TCP, render.Scheduling{Scheduler: "rr"})
	closing, lasting := d.client.Dial("tcp", web4), d.client.Dial("tcp", web4)
	d.zeroWeight()
	d.expectAnswer("tcp", web4, "b2")
	expectAnswerOn(t, closing, "b1")
	d.awaitLoad(d.service, model.Load{Active: 2})
	must(t, closing.Close())
	d.awaitLoad(d.service, model.Load{Active: 1, Inactive: 1})

	t.Log("by default a deletion stalls the connection, until the destination returns")
	d.remove()
	expectSilence(t, lasting)
	d.zeroWeight()
	must(t, lasting.SetDeadline(time.Now().Add(30*time.Second)))
	_, err := io.ReadFull(lasting, make([]byte, len("b1\n")))
	must(t, err)

	t.Log("with expire_nodest_conn, the client's next packet is answered with a reset")
	d.SetSysctl("net/ipv4/vs/expire_nodest_conn", "1")
	d.remove()
	if _, err := lab.AskOn(lasting); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestSteadyUDPMovesOnlyOnDeletionWithExpireNodestConn(t *testing.T) {
	t.Parallel()
	d := newDraining(t, topology.UDP, render.Scheduling{Scheduler: "rr"})
	flow := d.client.Dial("udp", web4)
	expectAnswerOn(t, flow, "b1")
	for _, expire := range []string{"1", "0"} {
		d.SetSysctl("net/ipv4/vs/expire_nodest_conn", expire)
		d.zeroWeight()
		expectAnswerOn(t, flow, "b1")
	}
	d.awaitLoad(d.service, model.Load{Inactive: 1})
	d.remove()
	expectSilence(t, flow)
	d.SetSysctl("net/ipv4/vs/expire_nodest_conn", "1")
	lab.Eventually(t, func() error {
		if name, err := lab.AskOn(flow); name != "b2" {
			return fmt.Errorf("%q answers: %w", name, err)
		}
		return nil
	})
}

func TestPersistentClientsMoveOnlyWithExpireQuiescentTemplate(t *testing.T) {
	t.Parallel()
	d := newDraining(t, topology.TCP, render.Scheduling{Scheduler: "rr", Persistence: render.Persistence{Seconds: 300, PrefixLength: 32}})
	lasting := d.client.Dial("tcp", web4)
	d.zeroWeight()
	d.expectAnswer("tcp", web4, "b1")
	d.SetSysctl("net/ipv4/vs/expire_quiescent_template", "1")
	d.expectAnswer("tcp", web4, "b2")
	expectAnswerOn(t, lasting, "b1")
	// The dead template still counts, so a drain must not wait for Persistent.
	d.awaitLoad(d.service, model.Load{Active: 1, Inactive: 1, Persistent: 1})
}

func TestHashingRefusesAtWeightZeroUnlessItFallsBack(t *testing.T) {
	t.Parallel()
	const fallback, byPort, connections = 0b01, 0b10, 60
	s := newSite(t)
	s.addBackend(1)
	s.addBackend(2)
	s.SetSysctl("net/ipv4/icmp_ratemask", "0") // so that every refusal is prompt
	for i, scheduler := range []string{"sh", "mh"} {
		address := fmt.Sprintf("%s:%d", vip4, 80+i)
		hashed := service(topology.TCP, address, nat("10.1.0.1:8080"), nat("10.1.0.2:8080"))
		hashed.Scheduler, hashed.Flags = scheduler, byPort
		s.converge(hashed)

		hashed.Destinations[0].Weight = 0
		s.converge(hashed)
		if got := s.answers(address, connections/2); got[""] == 0 || got["b1"] != 0 {
			t.Errorf("%s without fallback: answers %v", scheduler, got)
		}
		hashed.Flags |= fallback
		s.converge(hashed)
		if got := s.answers(address, connections); got["b2"] != connections {
			t.Errorf("%s with fallback: answers %v", scheduler, got)
		}
		hashed.Flags, hashed.Destinations = byPort, hashed.Destinations[1:]
		s.converge(hashed)
		if got := s.answers(address, connections/2); got["b2"] != connections/2 {
			t.Errorf("%s after the deletion: answers %v", scheduler, got)
		}
	}
}

func TestNATRepliesNeedForwarding(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addBackend(1)
	s.converge(service(topology.UDP, web4, nat("10.1.0.1:8080")), service(topology.UDP, web6, nat("[fd00::1]:8080")))
	for address, setting := range map[string]string{web4: "net/ipv4/ip_forward", web6: "net/ipv6/conf/all/forwarding"} {
		flow := s.client.Dial("udp", address)
		expectAnswerOn(t, flow, "b1")
		s.SetSysctl(setting, "0")
		expectSilence(t, flow)
	}
}
