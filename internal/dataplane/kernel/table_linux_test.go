//go:build kernel

package kernel_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/internal/testkit/tablegen"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestEachFieldChangesWithOneEditInPlace(t *testing.T) {
	t.Parallel()
	type change func(*render.VirtualService, *render.Destination)
	serviceChanges := []change{
		func(s *render.VirtualService, _ *render.Destination) { s.Scheduler = "mh" },
		func(s *render.VirtualService, _ *render.Destination) { s.Flags = 0b011 },
		func(s *render.VirtualService, _ *render.Destination) { s.Flags = 0b100 },
		func(s *render.VirtualService, _ *render.Destination) { s.OnePacket = true },
		func(s *render.VirtualService, _ *render.Destination) {
			s.Persistence = render.Persistence{Seconds: 30, PrefixLength: 32}
		},
		func(s *render.VirtualService, _ *render.Destination) { s.Persistence.Seconds = 31 * 24 * 3600 },
		func(s *render.VirtualService, _ *render.Destination) { s.Persistence.PrefixLength = 24 },
		func(s *render.VirtualService, _ *render.Destination) { s.Persistence = render.Persistence{} },
		func(s *render.VirtualService, _ *render.Destination) { s.OnePacket = false },
		func(s *render.VirtualService, _ *render.Destination) { s.Flags = 0 },
	}
	destinationChanges := []change{
		func(_ *render.VirtualService, d *render.Destination) { d.Weight = 70_000 },
		func(_ *render.VirtualService, d *render.Destination) { d.Weight = 0 },
		func(_ *render.VirtualService, d *render.Destination) { d.MaxConnections = 100 },
		func(_ *render.VirtualService, d *render.Destination) { d.MinConnections = 10 },
		func(_ *render.VirtualService, d *render.Destination) { d.MinConnections = 0 },
		func(_ *render.VirtualService, d *render.Destination) { d.MaxConnections = 0 },
		func(_ *render.VirtualService, d *render.Destination) { d.Method = topology.MethodDirect },
		func(_ *render.VirtualService, d *render.Destination) { d.Method = topology.MethodTunnel },
		func(_ *render.VirtualService, d *render.Destination) { d.Tunnel.Type = "gre" },
		func(_ *render.VirtualService, d *render.Destination) { d.Tunnel.Checksum = "csum" },
		func(_ *render.VirtualService, d *render.Destination) { d.Tunnel.Type, d.Tunnel.Port = "gue", 6080 },
		func(_ *render.VirtualService, d *render.Destination) { d.Tunnel.Port = 6081 },
		func(_ *render.VirtualService, d *render.Destination) { d.Tunnel.Checksum = "remcsum" },
		func(_ *render.VirtualService, d *render.Destination) { d.Method = topology.MethodNAT },
	}
	s := newSite(t)
	s.addBackend(1)
	for _, edited := range []render.VirtualService{
		service(topology.UDP, web4, nat("10.1.0.1:8080")), service(topology.UDP, web6, nat("[fd00::1]:8080")),
	} {
		s.converge(edited)
		flow := s.client.Dial("udp", edited.Frontend.Address.String())
		expectAnswerOn(t, flow, "b1")
		for i, apply := range slices.Concat(serviceChanges, destinationChanges) {
			want := reconcile.EditService
			if i >= len(serviceChanges) {
				want = reconcile.EditDestination
			}
			apply(&edited, &edited.Destinations[0])
			if operations := s.converge(edited); len(operations) != 1 || operations[0].Kind != want {
				t.Fatalf("change %d takes %v", i, operations)
			}
			expectAnswerOn(t, flow, "b1")
		}
		if load := s.stats(edited).Load; load != (model.Load{Inactive: 1}) {
			t.Errorf("the flow's entry did not last: %+v", load)
		}
	}
}

// leftAlone returns the observed services that are neither desired nor owned.
func leftAlone(desired, observed render.Table, owns func(render.Frontend) bool) render.Table {
	return slices.DeleteFunc(slices.Clone(observed), func(have render.VirtualService) bool {
		return owns(have.Frontend) || slices.ContainsFunc(desired, func(want render.VirtualService) bool { return want.Frontend == have.Frontend })
	})
}

func TestRandomTablesReconcileToRandomPlans(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	rapid.Check(t, func(r *rapid.T) {
		step := func(desired render.Table, owns func(render.Frontend) bool) {
			if err := g.Apply(t.Context(), reconcile.Diff(desired, g.read(), owns)); err != nil {
				r.Fatal(err)
			}
		}
		before, plan := tablegen.Table().Draw(r, "before"), tablegen.Table().Draw(r, "plan")
		step(before, ownsAll)
		expectTable(r, before, g.read())

		owns := tablegen.Owned(r, before)
		step(plan, owns)
		want := slices.Concat(plan, leftAlone(plan, before, owns))
		slices.SortFunc(want, func(a, b render.VirtualService) int { return a.Frontend.Compare(b.Frontend) })
		expectTable(r, want, g.read())
	})
}

func (g gateway) expectIPVSAdmAgrees(table render.Table) {
	g.t.Helper()
	lab.RequirePrograms(g.t, "ipvsadm")
	want, got := slices.Sorted(strings.Lines(string(table.IPVSAdm()))), slices.Sorted(strings.Lines(g.Run("ipvsadm", "-Sn")))
	if diff := cmp.Diff(want, got); diff != "" {
		g.t.Errorf("rules (-ours +ipvsadm):\n%s", diff)
	}
}

// Not parallel: ipvsadm skips an entry of a long dump if another namespace changes meanwhile.
func TestIPVSAdmPrintsWhatWeRender(t *testing.T) {
	g := newGateway(t)
	// Many small random tables, spread over ports and marks, make one call enough.
	var table render.Table
	for seed := range 40 {
		for _, entry := range tablegen.Table().Example(seed) {
			if entry.Frontend.Mark != 0 {
				entry.Frontend.Mark += uint32(len(table)) << 8
			} else {
				entry.Frontend = service(entry.Frontend.Protocol, net.JoinHostPort(entry.Frontend.Address.Addr().String(), strconv.Itoa(len(table)+1))).Frontend
			}
			table = append(table, entry)
		}
	}
	g.converge(table...)
	g.expectIPVSAdmAgrees(table)
}

func TestForeignServicesReadBackAndSurvive(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ipvsadm")
	g := newGateway(t)
	g.Run("sh", "-ec", `ipvsadm -R <<-RULES
		-A -t 192.0.2.9:0 -s wlc -p 60 -M 255.0.255.0
		-a -t 192.0.2.9:0 -r 10.1.0.1:0 -g -w 100000 -x 5 -y 2
		-A -u 192.0.2.9:5060 -s rr -p 10 --pe sip -o
		-A -f 9 -6 -s sh -b flag-3
		-a -f 9 -6 -r [::1.2.3.4]:0 -m
	RULES`)
	foreign := g.read()
	if len(foreign) != 3 {
		t.Fatalf("read %v", foreign)
	}
	g.expectIPVSAdmAgrees(foreign)

	ours := service(topology.TCP, web4, nat("10.1.0.1:80"))
	owns := func(frontend render.Frontend) bool { return frontend == ours.Frontend }
	for _, desired := range []render.Table{{ours}, nil} {
		must(t, g.Apply(t.Context(), reconcile.Diff(desired, g.read(), owns)))
		expectTable(t, foreign, leftAlone(desired, g.read(), owns))
	}
	expectTable(t, foreign, g.read())
}

func TestEachFailureIsReportedAndTheRestApplied(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	unknown := service(topology.TCP, "192.0.2.1:1", nat("10.1.0.1:80"))
	unknown.Scheduler = "unknown"
	good := service(topology.TCP, "192.0.2.1:2", nat("10.1.0.1:80"))
	mixed := good
	mixed.Destinations = []render.Destination{nat("224.0.0.1:80"), nat("[fd00::1]:80"), nat("10.1.0.1:80"), tunnel("10.1.0.2:80", "gue", 0, "csum")}
	operations := reconcile.Diff(render.Table{unknown, mixed}, nil, ownsAll)
	operations = append(operations,
		operations[2],
		reconcile.Operation{Kind: reconcile.EditDestination, Frontend: good.Frontend, Destination: nat("10.1.0.9:80")},
		reconcile.Operation{Kind: reconcile.DeleteDestination, Frontend: good.Frontend, Destination: nat("10.1.0.9:80")},
		reconcile.Operation{Kind: reconcile.DeleteService, Frontend: unknown.Frontend},
	)
	want := map[int]string{
		0: `run "modprobe ip_vs_unknown"`, 1: "the service does not exist", 3: "no multicast", 4: `only the method "tunnel"`,
		6: "needs a port", 7: "already exists", 8: "the destination does not exist",
	}
	failures := kernel.Failures(g.Apply(t.Context(), operations))
	if len(failures) != len(want) {
		t.Fatalf("failures: %v", failures)
	}
	for _, failure := range failures {
		expectError(t, failure, operations[failure.Index].String()+": ")
		if words, expected := want[failure.Index]; !expected || !strings.Contains(failure.Error(), words) {
			t.Errorf("operation %d: %v, want %q", failure.Index, failure, words)
		}
	}
	expectTable(t, render.Table{good}, g.read())
}

func TestThousandsOfFailuresAreAllReported(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	orphans := reconcile.Diff(largeTable(1, 2000), nil, ownsAll)[1:]
	failures := kernel.Failures(g.Apply(t.Context(), orphans))
	if len(failures) != len(orphans) {
		t.Fatalf("%d of %d failures are reported", len(failures), len(orphans))
	}
	for _, failure := range failures {
		expectError(t, failure, "the service does not exist")
	}
}

func TestDestinationNeedsLoopback(t *testing.T) {
	t.Parallel()
	g := openGateway(t, lab.NewBareHost(t, "gateway"))
	expectError(t, g.Apply(t.Context(), reconcile.Diff(largeTable(1, 1), nil, ownsAll)), "ip link set lo up")
}

func TestCancelledOrClosedCallsWriteNothing(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	operations := reconcile.Diff(largeTable(2, 2), nil, ownsAll)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := g.Apply(cancelled, operations); !errors.Is(err, context.Canceled) || len(kernel.Failures(err)) != len(operations) {
		t.Errorf("once cancelled: %v", err)
	}
	closed := openGateway(t, g.Host)
	must(t, closed.Close())
	if err := closed.Apply(t.Context(), operations); !errors.Is(err, net.ErrClosed) {
		t.Errorf("once closed: %v", err)
	}
	expectTable(t, nil, g.read())
}

func TestLargeTablesLoadAndReadBack(t *testing.T) {
	t.Parallel()
	for _, table := range []render.Table{largeTable(600, 2), largeTable(1, 3000)} {
		g := newGateway(t)
		must(t, g.Apply(t.Context(), reconcile.Diff(table, nil, ownsAll)))
		table[0].Destinations[1].Weight++
		if operations := g.converge(table...); len(operations) != 1 {
			t.Errorf("one new weight takes %d operations", len(operations))
		}
	}
}

func TestIPVSNeedsPrivilege(t *testing.T) {
	t.Parallel()
	g := newGateway(t)
	expectNoPrivilege(t, g.Host, func() error {
		_, err := kernel.Open("")
		return err
	})
	expectNoPrivilege(t, g.Host, func() error { return g.Apply(t.Context(), reconcile.Diff(largeTable(1, 0), nil, ownsAll)) })
}
