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
//	scripts/kernel-tests -tags bench -run '^$' -bench . -benchtime 3x ./internal/kernel
func BenchmarkLoad(b *testing.B) {
	table := largeTable(5000, 10)
	g := newGateway(b)
	moby := g.openMoby()
	measure := func(name string, load func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				load(b)
				b.StopTimer()
				if missing := reconcile.Diff(table, g.read(), ownsAll); len(missing) > 0 {
					b.Fatalf("%d operations are left", len(missing))
				}
				must(b, moby.Flush())
				b.StartTimer()
			}
		})
	}
	measure("batched", func(b *testing.B) { must(b, g.Apply(b.Context(), reconcile.Diff(table, nil, ownsAll))) })
	measure("moby", func(b *testing.B) { must(b, loadRuleByRule(moby, table)) })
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
