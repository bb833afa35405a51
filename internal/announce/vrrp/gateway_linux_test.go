//go:build network

package vrrp

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const (
	vip6 = "2001:db8::100"
	// childRouters turns the test binary into a speaker of those routers.
	childRouters = "VRRP_TEST_ROUTERS"
	// longEnough shows that nothing happens: it outlasts an election and a lease.
	longEnough = 3 * time.Second
)

func TestMain(m *testing.M) {
	if routers := os.Getenv(childRouters); routers != "" {
		fmt.Println(speakAsChild(routers))
		os.Exit(1)
	}
	// These tests mostly wait, so the number of cores need not limit them.
	_ = flag.Set("test.parallel", "16")
	m.Run()
}

func speakAsChild(encoded string) error {
	var routers []Router
	if err := json.Unmarshal([]byte(encoded), &routers); err != nil {
		return err
	}
	speaker, err := Start(Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	if err := speaker.Apply(routers); err != nil {
		return err
	}
	time.Sleep(5 * time.Minute)
	return errors.New("the test has forgotten this process")
}

// gateway is a host, perhaps with a speaker.
type gateway struct {
	*lab.Host
	t       *testing.T
	speaker *Speaker
}

// site is a segment with two gateways and a client, at the addresses 1, 2 and 9.
type site struct {
	*lab.Segment
	a, b, client *gateway
}

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	segment := lab.NewSegment(t)
	at := func(name string, number int) *gateway {
		return &gateway{t: t, Host: segment.NewHost(name, fmt.Sprintf("192.0.2.%d/24", number), fmt.Sprintf("2001:db8::%d/64", number))}
	}
	return site{segment, at("a", 1), at("b", 2), at("client", 9)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bothFamilies(priority uint8, edits ...func(*Router)) []Router {
	routers := []Router{routerOf(1, priority, vip4), routerOf(1, priority, vip6)}
	for _, edit := range edits {
		edit(&routers[0])
		edit(&routers[1])
	}
	return routers
}

// elect makes a the master of both families, and b its backup.
func (s site) elect(edits ...func(*Router)) {
	s.a.t.Helper()
	s.a.apply(bothFamilies(150, edits...)...)
	s.a.awaitRole(model.Master)
	s.b.apply(bothFamilies(100, edits...)...)
	s.b.awaitRole(model.Backup)
}

func (g *gateway) start(options Options) {
	g.t.Helper()
	options.Namespace, options.PasswordDir = g.Path(), os.TempDir()
	speaker, err := Start(options)
	must(g.t, err)
	g.t.Cleanup(func() { must(g.t, speaker.Close()) })
	g.speaker = speaker
}

// apply returns once the routers are in effect. It starts a speaker if need be.
func (g *gateway) apply(routers ...Router) {
	g.t.Helper()
	if g.speaker == nil {
		g.start(Options{})
	}
	must(g.t, g.speaker.Apply(routers))
	lab.Eventually(g.t, g.speaker.surveys.runNow)
}

func (g *gateway) stop() {
	g.t.Helper()
	must(g.t, g.speaker.Close())
	g.speaker = nil
}

func (g *gateway) spawn(routers ...Router) *lab.Process {
	g.t.Helper()
	encoded, err := json.Marshal(routers)
	must(g.t, err)
	program, err := os.Executable()
	must(g.t, err)
	command := g.Command(program)
	command.Env = append(os.Environ(), childRouters+"="+string(encoded))
	return g.Start(command)
}

// await waits until every router's status is as wanted.
func (g *gateway) await(what string, wanted func(model.RouterStatus) bool) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		statuses := g.speaker.Status()
		if i := slices.IndexFunc(statuses, func(s model.RouterStatus) bool { return !wanted(s) }); i >= 0 {
			return fmt.Errorf("%s lacks %s: %+v", g.Name, what, statuses[i])
		}
		return nil
	})
}

// awaitRole waits for the role and for its effect on the VIPs. A backup has to
// have heard its master.
func (g *gateway) awaitRole(role model.Role) {
	g.t.Helper()
	g.await("the role "+string(role), func(s model.RouterStatus) bool { return s.Role == role && (role == model.Fault || s.Master.IsValid()) })
	var vips []string
	for _, s := range g.speaker.Status() {
		for _, vip := range s.VIPs {
			vips = append(vips, vip.IP.String())
		}
	}
	g.awaitHolding(role == model.Master, vips...)
}

func (g *gateway) awaitHolding(holding bool, vips ...string) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		addresses := g.addresses()
		for _, vip := range vips {
			if _, held := addresses[ip(vip)]; held != holding {
				return fmt.Errorf("%s holds %s: %t", g.Name, vip, held)
			}
		}
		return nil
	})
}

func (g *gateway) addresses() map[netip.Addr]netlink.Addr {
	g.t.Helper()
	var all []netlink.Addr
	lab.Eventually(g.t, func() (err error) {
		all, err = g.Links.AddrList(nil, netlink.FAMILY_ALL)
		return err
	})
	addresses := map[netip.Addr]netlink.Addr{}
	for _, address := range all {
		addresses[ip(address.IP.String())] = address
	}
	return addresses
}

func (g *gateway) expectTransitions(want uint64) {
	g.t.Helper()
	for _, s := range g.speaker.Status() {
		if s.Counters.Transitions != want {
			g.t.Fatalf("%s made %d transitions, want %d: %+v", g.Name, s.Counters.Transitions, want, s)
		}
	}
}

// forbid fails the test if one of the VIPs is added (or else deleted) before the
// returned function is called.
func (g *gateway) forbid(adding bool, vips ...string) (lift func()) {
	g.t.Helper()
	target, err := netns.GetFromPath(g.Path())
	must(g.t, err)
	defer target.Close()
	updates, done := make(chan netlink.AddrUpdate), make(chan struct{})
	must(g.t, netlink.AddrSubscribeAt(target, updates, done))
	var offences atomic.Int64
	go func() {
		for update := range updates {
			if update.NewAddr == adding && slices.Contains(vips, update.LinkAddress.IP.String()) {
				offences.Add(1)
			}
		}
	}()
	g.t.Cleanup(func() { close(done) })
	return func() {
		g.t.Helper()
		if n := offences.Load(); n > 0 {
			g.t.Fatalf("%s changed %v %d times (adding: %t)", g.Name, vips, n, adding)
		}
	}
}

func (g *gateway) forbidAdding(vips ...string) (lift func())   { return g.forbid(true, vips...) }
func (g *gateway) forbidDeleting(vips ...string) (lift func()) { return g.forbid(false, vips...) }

// believe gives the client stale neighbor entries that lead to a gateway. It
// sends nothing to the VIPs, so only an announcement can change them.
func (g *gateway) believe(holder *gateway, vips ...string) {
	g.t.Helper()
	for _, vip := range vips {
		must(g.t, g.Links.NeighSet(&netlink.Neigh{
			LinkIndex: g.Link("eth0").Attrs().Index, IP: ip(vip).AsSlice(), State: unix.NUD_STALE, HardwareAddr: holder.Link("eth0").Attrs().HardwareAddr,
		}))
	}
}

func (g *gateway) awaitBelief(holder *gateway, vips ...string) {
	g.t.Helper()
	want := holder.Link("eth0").Attrs().HardwareAddr
	lab.Eventually(g.t, func() error {
		neighbors, err := g.Links.NeighList(g.Link("eth0").Attrs().Index, netlink.FAMILY_ALL)
		for _, vip := range vips {
			if !slices.ContainsFunc(neighbors, func(n netlink.Neigh) bool { return n.IP.String() == vip && slices.Equal(n.HardwareAddr, want) }) {
				return errors.Join(err, fmt.Errorf("%s does not lead to %s: %v", vip, holder.Name, neighbors))
			}
		}
		return nil
	})
}
