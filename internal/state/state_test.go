package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/health"
	"github.com/vipsmith/vipsmith/internal/kernel"
	"github.com/vipsmith/vipsmith/internal/serving"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// everything has something in each record. testdata/v1 holds it as format
// version 1 wrote it, and must never be written again.
func everything(t testing.TB) (*Saved, *Plan) {
	noon, vip := time.Date(2026, 1, 31, 12, 0, 0, 0, time.UTC), render.Address{IP: netip.MustParseAddr("192.0.2.100"), Interface: "eth0"}
	frontend := render.Frontend{Family: topology.IPv4, Protocol: topology.TCP, Address: netip.AddrPortFrom(vip.IP, 80)}
	backend := netip.MustParseAddrPort("10.1.0.1:8080")
	plan, err := Seal(&render.HostPlan{
		Version: 1, Host: "gw", Gateway: &render.Gateway{Cluster: "site", Address: netip.MustParseAddr("192.0.2.2"), Priority: 100},
		Services: []render.Service{{
			Name: "web", Frontend: frontend, Scheduling: render.Scheduling{Scheduler: "wlc"}, Quorum: 1,
			Check:    &topology.Check{Type: "tcp", Interval: topology.Duration(time.Second), Rise: 2, Fall: 3},
			Backends: []render.Backend{{Name: "a b", Address: backend, Method: topology.MethodNAT, Weight: 10}, {Name: "c", Address: backend, Route: "r", Method: topology.MethodDirect}},
		}, {
			Name: "sorry", Frontend: frontend, Backends: []render.Backend{{Name: "a", Address: backend, Fallback: true}},
		}, {
			Name: "empty", Frontend: frontend, Backends: []render.Backend{},
		}},
		Addresses: []render.Address{vip},
		Routers:   []render.Router{{VRID: 51, Family: topology.IPv4, Pool: "main", VIPs: []render.Address{vip}, Peers: []render.Peer{{Gateway: "other"}}}},
	})
	must(t, err)
	revision := Revision{Commit: "abc", Subject: "Start", Commits: []string{"abc", ""}, Digest: "def", Plan: plan.Hash, Time: noon}
	return &Saved{
		Owned: &Owned{
			Services: []render.Frontend{frontend, {Family: topology.IPv6, Mark: 7}}, Addresses: []render.Address{vip}, Leases: []render.Address{vip},
			SyncDaemons: []kernel.SyncDaemon{kernel.SyncDaemon{State: kernel.SyncMaster, Interface: "eth0", ID: 9}.WithDefaults()}, Firewall: true,
		},
		Applied: &Applied{History: []Revision{revision}},
		Orders: &Orders{
			Hold: &Hold{Reason: "why", Since: noon, Until: noon.Add(time.Hour)}, Rollback: &Rollback{From: []Revision{revision}, Since: noon},
			Removal: &Removal{Plan: "abc", Summary: "many", Approved: true}, HandedOver: true,
			Drains: []serving.Drain{{Service: "web", Backend: "a", Since: noon}, {Address: backend.Addr(), Since: noon, Until: noon}},
		},
		Runtime: &Runtime{
			Health: map[health.Key]health.State{"key": health.Down},
			Memory: serving.Memory{
				Departures: []*serving.Departure{{Frontend: frontend, Address: backend, Since: noon, Removed: true, Deadline: noon}},
				Quorums:    []serving.Quorum{{Frontend: frontend}},
			},
		},
		Pods: &Pods{Endpoints: render.Endpoints{"default/web": {{Pod: "web-0", Address: backend.Addr(), Ports: []render.EndpointPort{{Protocol: topology.TCP, Port: 80}}}}}},
		Plan: plan.HostPlan,
	}, plan
}

func filled(t testing.TB) (*Dir, *Saved) {
	dir, err := Open(t.TempDir(), false)
	must(t, err)
	t.Cleanup(dir.Close)
	saved, plan := everything(t)
	must(t, errors.Join(dir.SavePlan(plan), dir.Save(saved.Owned), dir.Save(saved.Applied), dir.Save(saved.Orders), dir.Save(saved.Runtime), dir.Save(saved.Pods)))
	return dir, saved
}

func TestWhatIsSavedIsLoadedWhole(t *testing.T) {
	dir, want := filled(t)
	for _, path := range []string{dir.path, filepath.Join("testdata", "v1")} {
		got, err := Peek(path).Load()
		must(t, err)
		// A later release may encode the same plan to other bytes.
		got.Applied.History[0].Plan, got.Orders.Rollback.From[0].Plan = want.Applied.Current().Plan, want.Applied.Current().Plan
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", path, got, want)
		}
	}
}

func TestDamageToOneFileSparesTheOthers(t *testing.T) {
	_, plan := everything(t)
	for name, lose := range map[string]func(*Saved){
		"owned.json":        func(s *Saved) { s.Owned = &Owned{} },
		"orders.json":       func(s *Saved) { s.Orders = &Orders{} },
		"runtime.json":      func(s *Saved) { s.Runtime = &Runtime{} },
		"applied.json":      func(s *Saved) { s.Applied, s.Plan = &Applied{}, nil },
		planFile(plan.Hash): func(s *Saved) { s.Applied, s.Plan = &Applied{}, nil },
	} {
		dir, want := filled(t)
		must(t, os.Truncate(filepath.Join(dir.path, name), 100))
		got, err := dir.Load()
		must(t, err)
		if len(got.Damage) != 1 || !errors.Is(got.Damage[0], ErrDamaged) {
			t.Errorf("%s: the damage is %v", name, got.Damage)
		}
		lose(want)
		if got.Damage = nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
		if kept, _ := filepath.Glob(filepath.Join(dir.path, "*.damaged")); len(kept) != 1 {
			t.Errorf("%s: set aside %v", name, kept)
		}
	}
}

func TestNoChangedByteGoesUnnoticed(t *testing.T) {
	saved, _ := everything(t)
	content, _, err := encode(saved.Owned)
	must(t, err)
	for i := range content {
		damaged := slices.Clone(content)
		damaged[i] ^= 1
		got := &Owned{}
		if _, err := decode(damaged, got); err == nil && !reflect.DeepEqual(got, saved.Owned) {
			t.Fatalf("believed %s", damaged)
		}
	}
}

func TestANewerFileStopsTheLoadBeforeAnythingIsSetAside(t *testing.T) {
	dir, _ := filled(t)
	must(t, os.WriteFile(filepath.Join(dir.path, "owned.json"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir.path, "orders.json"), []byte(`{"version": 2, "sha256": []}`), 0o600))
	if _, err := dir.Load(); !errors.Is(err, ErrNewer) {
		t.Fatalf("got %v", err)
	}
	if moved, _ := filepath.Glob(filepath.Join(dir.path, "*.damaged")); len(moved) > 0 {
		t.Errorf("set aside %v", moved)
	}
}

func TestOnlyOneProcessHasTheDirectory(t *testing.T) {
	dir, _ := filled(t)
	if _, err := Open(dir.path, false); !errors.Is(err, ErrInUse) {
		t.Fatalf("got %v", err)
	}
	dir.Close()
	next, err := Open(dir.path, false)
	must(t, err)
	next.Close()
}

func TestHistoryIsBoundedAndKeepsEarlierPlans(t *testing.T) {
	dir, saved := filled(t)
	applied := saved.Applied
	for i := range 3 * keptPlans {
		plan, err := Seal(&render.HostPlan{Host: fmt.Sprint(i)})
		must(t, errors.Join(err, dir.SavePlan(plan)))
		for quiet := range keptRevisions + 1 {
			applied = applied.With(Revision{Commit: fmt.Sprint(i, quiet), Plan: plan.Hash})
		}
		must(t, dir.Save(applied))
	}
	files, err := os.ReadDir(filepath.Join(dir.path, plansDir))
	must(t, err)
	if len(files) != keptPlans || len(applied.History) != keptRevisions || applied.Current().Commit != fmt.Sprint(3*keptPlans-1, keptRevisions) {
		t.Errorf("%d plans and %d revisions, the last %+v", len(files), len(applied.History), applied.Current())
	}
}

func FuzzDecode(f *testing.F) {
	saved, _ := everything(f)
	for _, value := range []any{saved.Owned, saved.Applied, saved.Orders, saved.Runtime, saved.Pods, pack(saved.Plan)} {
		content, _, err := encode(value)
		must(f, err)
		data, err := json.Marshal(value)
		must(f, err)
		f.Add(content)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// With the right checksum, the input gets as far as the records' own parsers.
		sealed := fmt.Appendf(nil, `{"version":1,"sha256":%q,"data":%s}`, checksumOf(data), data)
		for _, content := range [][]byte{data, sealed} {
			for _, value := range []any{&Owned{}, &Applied{}, &Orders{}, &Runtime{}, &Pods{}, &packedPlan{}} {
				if _, err := decode(content, value); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewer) {
					t.Fatalf("an error of neither kind: %v", err)
				} else if err == nil {
					_, _, err := encode(value)
					must(t, err)
				}
			}
		}
	})
}
