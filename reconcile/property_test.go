package reconcile_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/vipsmith/vipsmith/internal/testkit/tablegen"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
)

func TestMain(m *testing.M) {
	tablegen.Seed()
	m.Run()
}

// model is a table that refuses what the kernel refuses: adding twice, and
// changing what is not there.
type model map[render.Frontend]*modelService

type modelService struct {
	Scheduling   render.Scheduling
	Destinations map[netip.AddrPort]render.Destination
}

func modelOf(table render.Table) model {
	m := model{}
	for _, service := range table {
		m[service.Frontend] = &modelService{service.Scheduling, map[netip.AddrPort]render.Destination{}}
		for _, destination := range service.Destinations {
			m[service.Frontend].Destinations[destination.Address] = destination
		}
	}
	return m
}

func (m model) table() render.Table {
	var table render.Table
	for frontend, service := range m {
		entry := render.VirtualService{Frontend: frontend, Scheduling: service.Scheduling}
		for _, destination := range service.Destinations {
			entry.Destinations = append(entry.Destinations, destination)
		}
		table = append(table, entry)
	}
	return table
}

func (m model) apply(t *rapid.T, operation reconcile.Operation) {
	service := m[operation.Frontend]
	if (service == nil) != (operation.Kind == reconcile.AddService) {
		t.Fatalf("%s: the service exists: %t", operation, service != nil)
	}
	address := operation.Destination.Address
	if address.IsValid() {
		if _, exists := service.Destinations[address]; exists == (operation.Kind == reconcile.AddDestination) {
			t.Fatalf("%s: the destination exists: %t", operation, exists)
		}
	}
	switch operation.Kind {
	case reconcile.AddService:
		m[operation.Frontend] = &modelService{operation.Scheduling, map[netip.AddrPort]render.Destination{}}
	case reconcile.EditService:
		service.Scheduling = operation.Scheduling
	case reconcile.DeleteService:
		delete(m, operation.Frontend)
	case reconcile.AddDestination, reconcile.EditDestination:
		service.Destinations[address] = operation.Destination
	case reconcile.DeleteDestination:
		delete(service.Destinations, address)
	}
}

func (m model) totalWeight() int {
	total := 0
	for _, service := range m {
		for _, destination := range service.Destinations {
			total += int(destination.Weight)
		}
	}
	return total
}

func TestAnyTableReconcilesToAnyPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		observed, desired := tablegen.Table().Draw(t, "observed"), tablegen.Table().Draw(t, "desired")
		owns := tablegen.Owned(t, observed)
		strangers := slices.DeleteFunc(slices.Clone(observed), func(s render.VirtualService) bool { return owns(s.Frontend) })
		want := modelOf(slices.Concat(strangers, desired))

		got := modelOf(observed)
		for _, operation := range reconcile.Diff(desired, observed, owns) {
			got.apply(t, operation)
		}

		if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})); diff != "" {
			t.Fatalf("table (-want +got):\n%s", diff)
		}
		if again := reconcile.Diff(desired, got.table(), owns); len(again) != 0 {
			t.Fatalf("the next diff is %v", again)
		}
	})
}

func TestCapacityRisesBeforeItFallsAndNothingIsWrittenTwice(t *testing.T) {
	type target struct {
		frontend    render.Frontend
		destination netip.AddrPort
	}
	rapid.Check(t, func(t *rapid.T) {
		observed, desired := tablegen.Table().Draw(t, "observed"), tablegen.Table().Draw(t, "desired")
		table, written, falling := modelOf(observed), map[target]bool{}, false
		for _, operation := range reconcile.Diff(desired, observed, ownsAll) {
			before := table.totalWeight()
			table.apply(t, operation)
			adds := operation.Kind == reconcile.AddService || operation.Kind == reconcile.AddDestination
			if falling && (adds || table.totalWeight() > before) {
				t.Fatalf("%s comes after a lowering or a deletion", operation)
			}
			deletes := operation.Kind == reconcile.DeleteService || operation.Kind == reconcile.DeleteDestination
			falling = falling || deletes || table.totalWeight() < before

			key := target{operation.Frontend, operation.Destination.Address}
			if written[key] {
				t.Fatalf("%s is the second write to one object", operation)
			}
			written[key] = true
		}
	})
}
