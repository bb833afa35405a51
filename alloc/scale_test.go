package alloc_test

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/topology"
)

// crowded returns services in 200 groups, of which the first pin a block of the pool.
func crowded(prefix string, count, pinned, poolSize int) *topology.Topology {
	m, address, last := model{}, netip.MustParseAddr("10.0.0.0"), netip.Addr{}
	for i := range poolSize {
		s := spec{Pool: "p", Group: fmt.Sprint("g", i%200)}
		if i < pinned {
			s.VIP = address.String()
		}
		if i < count {
			m[fmt.Sprint(prefix, i)] = s
		}
		last, address = address, address.Next()
	}
	return m.topology(map[string]string{"p": "10.0.0.0.." + last.String()})
}

func TestAPoolFillsToItsLastAddress(t *testing.T) {
	const size = 1000
	first, found := settle(t, crowded("s", size, size/2, size), "", alloc.Options{Now: start})
	if first == nil || first.Use[0].VIPs != size {
		t.Fatal(first, found)
	}
	second, found := settle(t, crowded("t", size, 0, size), string(first.Lock.Bytes()), alloc.Options{Now: start, Base: first.Lock, Collect: true})
	if second == nil || second.Use[0].VIPs != size {
		t.Fatal(second, found)
	}
}

func BenchmarkLock(b *testing.B) {
	for _, count := range []int{5_000, 50_000} {
		update := func(name string, fleet *topology.Topology, lock *alloc.Lock) {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				for b.Loop() {
					if outcome, found := alloc.Update(fleet, lock, alloc.Options{Now: start, Base: lock, Collect: true}); outcome == nil {
						b.Fatal(found)
					}
				}
			})
		}
		update("roomy", crowded("s", count, 0, 4*count), &alloc.Lock{})
		update("full-half-pinned", crowded("s", count, count/2, count), &alloc.Lock{})
		fleet := crowded("s", count, 0, count)
		update("full", fleet, &alloc.Lock{})
		full, _ := alloc.Update(fleet, &alloc.Lock{}, alloc.Options{})
		update("full-all-replaced", crowded("t", count, 0, count), full.Lock)
		text := string(full.Lock.Bytes())
		b.Run(fmt.Sprint("parse-and-verify/", count), func(b *testing.B) {
			for b.Loop() {
				if _, found := alloc.Verify(fleet, parse(b, text)); len(found) > 0 {
					b.Fatal(found)
				}
			}
		})
	}
}
