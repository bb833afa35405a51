//go:build network

package vrrp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func noPreemption(r *Router) { r.Preempt = false }
func sole(r *Router)         { r.Sole = true }
func notReady(r *Router)     { r.Ready = false }

func TestAKilledOrFrozenProcessLosesItsVIPs(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(unix.SignalName(signal), func(t *testing.T) {
			s := newSite(t)
			child := s.a.spawn(bothFamilies(150, noPreemption)...)
			s.a.awaitHolding(true, vip4, vip6)
			s.b.apply(bothFamilies(100)...)
			s.b.awaitRole(model.Backup)
			s.client.believe(s.a, vip4, vip6)

			must(t, child.Signal(signal))
			s.b.awaitRole(model.Master)
			s.a.awaitHolding(false, vip4, vip6)
			s.client.awaitBelief(s.b, vip4, vip6)
			if signal == syscall.SIGKILL {
				return
			}
			lift := s.a.forbidAdding(vip4, vip6)
			must(t, child.Signal(syscall.SIGCONT))
			time.Sleep(longEnough)
			lift()
			s.b.expectTransitions(1)
		})
	}
}

func TestAPredecessorsLeasesGoOnceAPeerIsHeard(t *testing.T) {
	s := newSite(t)
	child := s.a.spawn(bothFamilies(100, func(r *Router) { sole(r); r.Interval = 40 * time.Second })...)
	s.a.awaitHolding(true, vip4, vip6)
	must(t, child.Kill())
	s.a.Run("ip", "address", "add", otherVIP4+"/32", "dev", "eth0", "valid_lft", "600", "preferred_lft", "600")

	// At this interval the shortened lease outlasts the test.
	s.a.apply(bothFamilies(100, func(r *Router) { notReady(r); r.Interval = 40 * time.Second })...)
	s.a.awaitLifetimes(func(remaining time.Duration) bool { return remaining > time.Minute && remaining < time.Hour })
	s.b.apply(bothFamilies(100)...)
	s.a.awaitRole(model.Backup)
	expect(t, "a lease that no router names", s.a.Holds(otherVIP4), true)
}

func (g *gateway) awaitLifetimes(wanted func(remaining time.Duration) bool) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		for _, vip := range ips(vip4, vip6) {
			address, held := g.addresses()[vip]
			if !held || address.Flags&unix.IFA_F_PERMANENT != 0 || !wanted(time.Duration(uint32(address.ValidLft))*time.Second) {
				return fmt.Errorf("%s is %#v", vip, address)
			}
		}
		return nil
	})
}

func TestSoleVIPsStayThroughRestartsAndConversions(t *testing.T) {
	s := newSite(t)
	isEndless := func(remaining time.Duration) bool { return remaining > 7*24*time.Hour }
	s.a.AddAddresses("eth0", vip4, vip6)
	lift := s.a.forbidDeleting(vip4, vip6)
	s.a.apply(bothFamilies(150, sole)...)
	s.a.awaitLifetimes(isEndless)
	if err := s.a.speaker.Handover(t.Context()); err == nil {
		t.Error("a sole router was handed over")
	}
	s.a.stop()
	s.a.apply(bothFamilies(150, sole, notReady)...)
	time.Sleep(longEnough)
	s.a.apply(bothFamilies(150, sole)...)

	s.b.apply(bothFamilies(100)...)
	s.b.awaitRole(model.Backup)
	s.a.apply(bothFamilies(150)...)
	s.a.awaitLifetimes(func(remaining time.Duration) bool { return remaining <= time.Minute })
	s.b.stop()
	s.a.apply(bothFamilies(150, sole)...)
	s.a.awaitLifetimes(isEndless)
	s.a.expectTransitions(1)

	s.a.stop()
	s.a.apply(bothFamilies(150)...)
	s.a.awaitRole(model.Master)
	lift()
	s.a.apply(bothFamilies(150, sole)...)
	s.a.awaitLifetimes(isEndless)
	s.a.apply()
	s.a.awaitHolding(false, vip4, vip6)
}

func TestCloseCarriesOutTheLastApply(t *testing.T) {
	s := newSite(t)
	s.a.start(Options{})
	speaker := s.a.speaker
	must(t, speaker.Apply(bothFamilies(100, sole)))
	s.a.stop()
	expect(t, "holding both VIPs", s.a.Holds(vip4) && s.a.Holds(vip6), true)
	expect(t, "the error of Apply", speaker.Apply(nil), errClosed)
	expect(t, "the error of Handover", speaker.Handover(t.Context()), errClosed)
}

func TestStoppingOrRemovingARouterResigns(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*gateway){"close": (*gateway).stop, "removal": func(g *gateway) { g.apply() }} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			// The backup would wait two minutes for a silent master, and the lease is as long.
			slow := func(r *Router) { r.Interval, r.Preempt = 40*time.Second, false }
			s.b.apply(bothFamilies(254, slow)...)
			s.a.apply(bothFamilies(100, slow, sole)...)
			s.b.awaitRole(model.Backup)
			s.a.apply(bothFamilies(100, slow)...)
			end(s.a)
			s.a.awaitHolding(false, vip4, vip6)
			s.b.awaitRole(model.Master)
		})
	}
}

func TestHandoverAndResume(t *testing.T) {
	s := newSite(t)
	s.b.start(Options{HandedOver: true})
	s.elect()
	lift := s.a.forbidDeleting(vip4, vip6)
	if err := s.a.speaker.Handover(t.Context()); err == nil || !strings.Contains(err.Error(), "vrid 1 (ipv4), vrid 1 (ipv6)") {
		t.Fatalf("with no willing peer: %v", err)
	}
	impatient, cancel := context.WithTimeout(t.Context(), beat)
	defer cancel()
	if err := s.a.speaker.Handover(impatient); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with a deadline: %v", err)
	}
	s.a.awaitRole(model.Master)
	lift()

	s.b.speaker.Resume()
	must(t, s.a.speaker.Handover(t.Context()))
	expect(t, "holding a VIP after the handover", s.a.Holds(vip4) || s.a.Holds(vip6), false)
	s.b.awaitRole(model.Master)
	must(t, s.a.speaker.Handover(t.Context()))
	time.Sleep(longEnough)
	s.a.await("staying out", func(s model.RouterStatus) bool { return s.HandedOver && s.Role == model.Backup })
	s.a.speaker.Resume()
	s.a.awaitRole(model.Master)
	s.b.awaitRole(model.Backup)
}

func TestATrackedInterfaceMovesTheWholeSyncGroup(t *testing.T) {
	s := newSite(t)
	uplinks := lab.NewSegment(t)
	uplinks.Join(s.a.Host, "uplink")
	uplinks.Join(s.b.Host, "uplink")
	s.elect(func(r *Router) {
		if r.SyncGroup = "web"; r.VIPs[0].IP.Is6() {
			r.Track = []string{"uplink"}
		}
	})
	s.a.SetLink("uplink", false)
	s.a.awaitRole(model.Fault)
	expect(t, "the fault", s.a.speaker.Status()[0].Fault, `vrid 1 (ipv6) of its sync group: tracked interface "uplink" is down`)
	s.b.awaitRole(model.Master)
	s.a.SetLink("uplink", true)
	s.a.awaitRole(model.Master)
	s.b.awaitRole(model.Backup)
}

func TestFaultsStayWithTheirRouterAndHeal(t *testing.T) {
	s := newSite(t)
	late, locked := routerOf(2, 100, "198.51.100.100"), routerOf(3, 100, otherVIP4)
	late.Interface, late.VIPs[0].Interface = "eth1", "eth1"
	locked.Version, locked.Interval, locked.PasswordFile = 2, time.Second, filepath.Join(t.TempDir(), "password")
	s.a.apply(routerOf(1, 100, vip4), late, locked)
	s.a.awaitHolding(true, vip4)
	statuses := s.a.speaker.Status()
	expect(t, "the fault", statuses[1].Fault, `interface "eth1" does not exist`)
	expectText(t, statuses[2].Fault, "no such file")

	must(t, os.WriteFile(locked.PasswordFile, []byte(password), 0o600))
	for range 2 {
		s.a.awaitHolding(false, "198.51.100.100")
		lab.NewSegment(t).Join(s.a.Host, "eth1", "198.51.100.1/24")
		s.a.awaitRole(model.Master)
		must(t, s.a.Links.LinkDel(s.a.Link("eth1")))
		s.a.await("a fault of eth1 alone", func(s model.RouterStatus) bool { return (s.Role == model.Fault) == (s.VRID == 2) })
	}
	expect(t, "the healthy router's transitions", s.a.speaker.Status()[0].Counters.Transitions, 1)
}

func TestAnInterfaceThatWentDownHearsAgain(t *testing.T) {
	s := newSite(t)
	s.elect(noPreemption)
	s.a.SetLink("eth0", false)
	s.a.awaitRole(model.Fault)
	s.b.awaitRole(model.Master)
	s.a.SetLink("eth0", true)
	s.a.awaitRole(model.Backup)
}

func TestAFirewallThatDropsAdvertsIsAFault(t *testing.T) {
	s := newSite(t)
	lab.RequirePrograms(t, "nft")
	s.a.apply(bothFamilies(100)...)
	s.a.awaitRole(model.Master)
	s.a.Run("nft", "add table inet f; add chain inet f out { type filter hook output priority 0; }; add rule inet f out meta l4proto 112 drop")
	s.a.awaitRole(model.Fault)
	expectText(t, s.a.speaker.Status()[0].Fault, "adverts cannot be sent")
}

func TestAdvertsThatCrossedARouterAreDiscarded(t *testing.T) {
	s := newSite(t)
	s.a.apply(bothFamilies(100)...)
	s.a.awaitRole(model.Master)
	s.b.apply(bothFamilies(200, notReady)...)
	s.b.speaker.loop.do(func(time.Time) {
		for _, socket := range s.b.speaker.loop.sockets {
			level, option := unix.IPPROTO_IP, unix.IP_MULTICAST_TTL
			if socket.ipv6 {
				level, option = unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS
			}
			expect(t, "the error", unix.SetsockoptInt(socket.fd, level, option, 254), nil)
		}
	})
	s.b.apply(bothFamilies(200)...)
	s.a.await("an invalid advert", func(s model.RouterStatus) bool { return s.LastInvalid.Detail == "its TTL is 254, not 255" })
	s.a.expectTransitions(1)
}

func TestAVIPDeletedByHandIsPutBack(t *testing.T) {
	s := newSite(t)
	s.a.apply(bothFamilies(100)...)
	s.a.awaitRole(model.Master)
	// A renewal in the same instant would put them back uncounted.
	s.a.speaker.rounds.running.Lock()
	for _, vip := range ips(vip4, vip6) {
		address := s.a.addresses()[vip]
		expect(t, "the error", s.a.Links.AddrDel(s.a.Link("eth0"), &netlink.Addr{IPNet: address.IPNet}), nil)
	}
	s.a.speaker.rounds.running.Unlock()
	s.a.await("one repair", func(s model.RouterStatus) bool { return s.Counters.VIPRepairs == 1 })
	s.a.awaitRole(model.Master)
}

func TestAnOperatorsAddressesAreLeftAlone(t *testing.T) {
	s := newSite(t)
	vips := []string{vip4, otherVIP4, vip6, "2001:db8::101"}
	s.a.AddAddresses("eth0", vips[0]+"/24", vips[1], vips[2]+"/64", vips[3])
	liftAdding, liftDeleting := s.a.forbidAdding(vips[:2]...), s.a.forbidDeleting(vips...)
	s.a.apply(routerOf(1, 100, vips[:2]...), routerOf(1, 100, vips[2:]...))
	s.a.await("a complaint", func(s model.RouterStatus) bool { return strings.Contains(s.VIPError, "something else put") })
	s.a.stop()
	liftAdding()
	liftDeleting()
	for _, vip := range ips(vips...) {
		expect(t, vip.String()+" being permanent", s.a.addresses()[vip].Flags&unix.IFA_F_PERMANENT != 0, true)
	}
}

func TestAVIPMovesBetweenRoutersWithoutAGap(t *testing.T) {
	s := newSite(t)
	s.a.apply(routerOf(1, 100, vip4, otherVIP4))
	s.a.awaitRole(model.Master)
	lift := s.a.forbidDeleting(vip4, otherVIP4)
	for _, routers := range [][]Router{
		{routerOf(1, 100, vip4), routerOf(2, 100, otherVIP4)},
		{routerOf(2, 100, vip4, otherVIP4)},
		{routerOf(3, 100, vip4, otherVIP4)},
	} {
		s.a.apply(routers...)
		s.a.awaitRole(model.Master)
	}
	lift()
}

func TestVIPsBeyondOneAdvertFollowTheirRouter(t *testing.T) {
	s := newSite(t)
	large := func(priority uint8) []Router {
		var routers []Router
		for first, count := range map[netip.Addr]int{ip("198.18.0.1"): 270, ip("2001:db8:1::1"): 100} {
			var vips []string
			for address := first; len(vips) < count; address = address.Next() {
				vips = append(vips, address.String())
			}
			routers = append(routers, routerOf(1, priority, vips...))
		}
		return routers
	}
	s.a.apply(large(150)...)
	s.a.awaitRole(model.Master)
	s.b.apply(large(100)...)
	s.b.awaitRole(model.Backup)
	must(t, s.a.speaker.Handover(t.Context()))
	s.a.awaitRole(model.Backup)
	s.b.awaitRole(model.Master)
	s.b.expectTransitions(1)
	s.b.await("agreement on the list", func(s model.RouterStatus) bool { return s.Counters.AddressMismatches+s.Counters.InvalidAdverts == 0 })
}
