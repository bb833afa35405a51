//go:build kernel

package kernel_test

import (
	"errors"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestSyncedConnectionSurvivesAFailover(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]netip.AddrPort{"default group": {}, "ipv6 group": netip.MustParseAddrPort("[ff02::81]:9000")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.addNeighbor()
			standby := openGateway(t, s.front.NewHost("standby", "192.0.2.3/24", "2001:db8::3/64"))
			table := render.Table{service(topology.TCP, web4, direct("192.0.2.20:80")), service(topology.TCP, web6, direct("[2001:db8::20]:80"))}
			for _, g := range []gateway{s.gateway, standby} {
				g.converge(table...)
				for _, state := range []model.SyncState{model.SyncMaster, model.SyncBackup} {
					must(t, g.StartSync(t.Context(), model.SyncDaemon{State: state, Interface: "eth0", ID: 7, Group: group}))
				}
			}
			conn4, conn6 := s.client.Dial("tcp", web4), s.client.Dial("tcp", web6)
			expectAnswerOn(t, conn4, "neighbor") // the third packet is the one that is synced
			expectAnswerOn(t, conn6, "neighbor")
			standby.awaitLoad(table[0], model.Load{Active: 1})
			standby.awaitLoad(table[1], model.Load{Active: 1})

			s.front.Isolate(s.Host)
			standby.AddAddresses("eth0", vip4, vip6)
			for _, vip := range []string{vip4, vip6} {
				must(t, s.client.Links.NeighDel(&netlink.Neigh{LinkIndex: s.client.Link("eth0").Attrs().Index, IP: netip.MustParseAddr(vip).AsSlice()}))
			}
			expectAnswerOn(t, conn4, "neighbor")
			expectAnswerOn(t, conn6, "neighbor")
		})
	}
}

func (g gateway) expectDaemons(want ...model.SyncDaemon) {
	g.t.Helper()
	if got, err := g.SyncDaemons(g.t.Context()); err != nil || !slices.Equal(got, want) {
		g.t.Errorf("daemons %v (%v), want %v", got, err, want)
	}
}

func TestSyncDaemonsStartOncePerState(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ipvsadm")
	g, ctx := openGateway(t, lab.NewSegment(t).NewHost("gateway", "192.0.2.2/24")), t.Context()
	master := model.SyncDaemon{State: model.SyncMaster, Interface: "eth0", ID: 255}
	backup := model.SyncDaemon{State: model.SyncBackup, Interface: "eth0", ID: 1, Group: netip.MustParseAddrPort("[ff05::81]:9000")}
	for range 2 {
		must(t, errors.Join(g.StartSync(ctx, backup), g.StartSync(ctx, master)))
	}
	if err := g.StartSync(ctx, model.SyncDaemon{State: model.SyncMaster, Interface: "eth0", ID: 2}); !errors.Is(err, kernel.ErrSyncRunning) {
		t.Errorf("a second master: %v", err)
	}
	g.expectDaemons(master.WithDefaults(), backup)
	listing := g.Run("ipvsadm", "--list", "--daemon")
	for _, words := range []string{"syncid=255", "group=224.0.0.81, port=8848", "group=ff05::81, port=9000"} {
		if !strings.Contains(listing, words) {
			t.Errorf("ipvsadm lists no %q:\n%s", words, listing)
		}
	}
	for range 2 {
		must(t, g.StopSync(ctx, model.SyncMaster))
	}

	expectError(t, g.StartSync(ctx, model.SyncDaemon{State: model.SyncMaster, Interface: "eth9"}), `no interface "eth9"`)
	expectError(t, g.StartSync(ctx, model.SyncDaemon{State: "leader", Interface: "eth0"}), `unknown state "leader"`)
	expectError(t, g.StartSync(ctx, model.SyncDaemon{State: model.SyncMaster, Interface: "eth0", Group: netip.MustParseAddrPort("192.0.2.3:1")}), "multicast")
	g.SetLink("eth0", false)
	expectError(t, g.StartSync(ctx, master), "bring it up")
	g.expectDaemons(backup)
}

func TestSyncAndCrossFamilyDestinationsExcludeEachOther(t *testing.T) {
	t.Parallel()
	g, ctx := openGateway(t, lab.NewSegment(t).NewHost("gateway", "192.0.2.2/24")), t.Context()
	daemon := model.SyncDaemon{State: model.SyncBackup, Interface: "eth0"}
	crossing := service(topology.TCP, web4, ipip("[fd00::1]:80"))
	g.converge(crossing)
	if err := g.StartSync(ctx, daemon); !errors.Is(err, kernel.ErrCrossFamilySync) {
		t.Errorf("the daemon comes second: %v", err)
	}
	g.converge()
	must(t, g.StartSync(ctx, daemon))
	if err := g.Apply(ctx, reconcile.Diff(render.Table{crossing}, nil, ownsAll)); !errors.Is(err, kernel.ErrCrossFamilySync) {
		t.Errorf("the destination comes second: %v", err)
	}
	must(t, g.StopSync(ctx, daemon.State))
	g.converge(crossing)
}

func TestASyncDaemonStopsBeforeItHasRun(t *testing.T) {
	t.Parallel()
	g, ctx := openGateway(t, lab.NewSegment(t).NewHost("gateway", "192.0.2.2/24")), t.Context()
	// A real-time thread keeps the daemon's own off the processor. It ends with the test.
	runtime.LockOSThread()
	must(t, unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0))
	for range 20 {
		for _, state := range []model.SyncState{model.SyncMaster, model.SyncBackup} {
			must(t, g.StartSync(ctx, model.SyncDaemon{State: state, Interface: "eth0"}))
			must(t, g.StopSync(ctx, state))
		}
	}
	g.expectDaemons()
}
