//go:build kernel && bench

package kernel_test

import (
	"testing"

	"github.com/moby/ipvs"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

// BenchmarkLoad fills an empty table with 5,000 services of 10 destinations:
//
//	scripts/kernel-tests -tags bench -run '^$' -bench . -benchtime 1x ./internal/dataplane/kernel
func BenchmarkLoad(b *testing.B) {
	table := largeTable(5000, 10)
	// Each round has a new namespace, because the kernel keeps deleted destinations
	// for a while, and searches them all on every addition. All stay until the end,
	// because the cleanup of one would stall the next.
	measure := func(name string, prepare func(g gateway) (load func() error)) {
		b.Run(name, func(round *testing.B) {
			for round.Loop() {
				round.StopTimer()
				g := newGateway(b)
				load := prepare(g)
				round.StartTimer()
				must(round, load())
				round.StopTimer()
				if last := table[len(table)-1]; len(g.stats(last).Destinations) != len(last.Destinations) {
					round.Fatal("the last service is incomplete")
				}
				round.StartTimer()
			}
		})
	}
	// The kernel's hash table of services is shared, so going first favours moby.
	measure("moby", func(g gateway) func() error {
		moby := g.openMoby()
		return func() error { return loadRuleByRule(moby, table) }
	})
	measure("batched", func(g gateway) func() error {
		return func() error { return g.Apply(b.Context(), reconcile.Diff(table, nil, ownsAll)) }
	})
}

func loadRuleByRule(moby *ipvs.Handle, table render.Table) error {
	for _, entry := range table {
		at := entry.Frontend.Address
		service := &ipvs.Service{
			AddressFamily: unix.AF_INET, Protocol: unix.IPPROTO_TCP, Address: at.Addr().AsSlice(), Port: at.Port(),
			SchedName: entry.Scheduler, Netmask: mask4(32),
		}
		if err := moby.NewService(service); err != nil {
			return err
		}
		for _, d := range entry.Destinations {
			destination := &ipvs.Destination{Address: d.Address.Addr().AsSlice(), Port: d.Address.Port(), Weight: int(d.Weight)}
			if err := moby.NewDestination(service, destination); err != nil {
				return err
			}
		}
	}
	return nil
}

func BenchmarkRead(b *testing.B) {
	g := newGateway(b)
	must(b, g.Apply(b.Context(), reconcile.Diff(largeTable(5000, 10), nil, ownsAll)))
	for b.Loop() {
		g.read()
	}
}
