//go:build network

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// A tracked is a pair whose gateways each have a check directory and a track directory.
type tracked struct {
	*pair
	dirs map[*gateway]string
}

// The hook notes what it was told, and whether the host then had the VIP and the route.
const notingHook = `#!/bin/sh
echo "$VIPSMITH_ROLE $VIPSMITH_SERVICE $VIPSMITH_VIPS $VIPSMITH_VRID $VIPSMITH_PRIORITY [$*]" \
	"vip=$(ip -o address | grep -c 192.0.2.100/) route=$(ip route show table all | grep -c 'table 7')" >>roles
`

func newTracked(t *testing.T) tracked {
	t.Parallel()
	p := tracked{newPair(t, steadyInterval), map[*gateway]string{}}
	for _, g := range []*gateway{p.high, p.low} {
		p.dirs[g] = t.TempDir()
		g.flags = append(g.flags, "--check-dir", p.dirs[g], "--track-dir", p.dirs[g])
		p.write(g, "note", notingHook)
		p.write(g, "hang", "#!/bin/sh\nsleep 600\n")
	}
	return p
}

func (p tracked) write(g *gateway, name, content string) {
	must(g.t, os.WriteFile(filepath.Join(p.dirs[g], name), []byte(content), 0o700))
}

func (p tracked) awaitRoles(g *gateway, want ...string) {
	g.t.Helper()
	lab.Eventually(g.t, func() error {
		if got, _ := os.ReadFile(filepath.Join(p.dirs[g], "roles")); string(got) != strings.Join(want, "\n")+"\n" {
			return fmt.Errorf("the hook on %s has noted:\n%s", g.Name, got)
		}
		return nil
	})
}

func (g *gateway) awaitCondition(code status.Code, words ...string) {
	g.t.Helper()
	g.await(fmt.Sprint(code, words), func(s *status.Status) bool {
		err := status.ErrorOf(s.Conditions, code)
		return err != nil && contains(err.Error(), words...) == nil
	})
}

func TestATrackerMovesTheVIPWithItsRoutesAndHooks(t *testing.T) {
	p := newTracked(t)
	p.repository.push("web", `services: web: {
		pools: ["main"], vip: "192.0.2.100", vrid: 51
		track: ok: file: "ok"
		notify: ["note", "a b"]
		hostRoutes: out: {prefix: "0.0.0.0/0", via: "192.0.2.50", table: 7}
		hostRoutes: link: {prefix: "198.51.100.0/24", source: "192.0.2.100"}
		hostRules: mine: {from: "192.0.2.100/32", table: 7, priority: 700}
	}`)
	const master, backup = "master web 192.0.2.100 51 %d [a b] vip=1 route=1", "%s web 192.0.2.100 51 %d [a b] vip=0 route=0"
	p.start()
	high, low := []string{fmt.Sprintf(master, 150)}, []string{fmt.Sprintf(backup, "backup", 100)}
	p.awaitRoles(p.high, high...)
	p.awaitRoles(p.low, low...)
	must(t, contains(p.high.Run("ip", "rule")+p.high.Run("ip", "route"), "700:\tfrom 192.0.2.100 lookup 7", "198.51.100.0/24 dev eth0"))

	p.write(p.high, "ok", "1\n")
	awaitOnlyHolder(p.low, p.high, vip)
	high, low = append(high, fmt.Sprintf(backup, "fault", 150)), append(low, fmt.Sprintf(master, 100))
	p.awaitRoles(p.high, high...)
	p.awaitRoles(p.low, low...)
	p.high.sync()
	p.high.vipsmith("status").exits(0, `tracker ok (file "ok") fails`)
	expect(t, "the tracker's metric", p.high.metric("tracker_up", `tracker="ok"`), 0)
	expect(t, "a rule is left", strings.Contains(p.high.Run("ip", "rule"), "700:"), false)

	t.Log("a restart keeps the VIP and the routes, and tells of no other role")
	expectNoLoss := p.low.watchAddresses()
	must(t, p.low.process.Signal(syscall.SIGUSR2))
	must(t, p.low.process.Wait())
	p.low.start()
	low = append(low, fmt.Sprintf(master, 100))
	p.awaitRoles(p.low, low...)
	expectNoLoss()

	t.Log("a cleanup after a crash removes them, and no other's")
	p.low.Run("ip", "route", "add", "203.0.113.0/24", "via", "192.0.2.50", "table", "8")
	p.low.kill()
	p.low.vipsmith("cleanup").exits(0)
	left := p.low.Run("ip", "route", "show", "table", "all") + p.low.Run("ip", "rule")
	if strings.Contains(left, "table 7") || strings.Contains(left, "lookup 7") || !strings.Contains(left, "table 8") {
		t.Errorf("the host has:\n%s", left)
	}
}

func TestWeightsAndPrioritiesDecideAndAHungHookDelaysNothing(t *testing.T) {
	p := newTracked(t)
	p.repository.push("web", `services: {
		web: {pools: ["main"], vip: "192.0.2.100", vrid: 51, track: ok: {file: "ok", weight: -60}, hooks: slow: {command: ["hang"], timeout: "3s"}}
		other: {pools: ["main"], vip: "192.0.2.101", vrid: 52, priorities: low: 200, notify: ["absent"]}
	}`)
	p.high.start()
	p.low.start()
	awaitOnlyHolder(p.high, p.low, vip)
	awaitOnlyHolder(p.low, p.high, "192.0.2.101")
	p.write(p.high, "ok", "1")
	awaitOnlyHolder(p.low, p.high, vip)
	p.high.vipsmith("status").exits(0, "priority 90, from 150", "fails, priority -60")
	p.high.awaitCondition(status.HookFailed, "killed after 3s", `"absent"`)
	p.write(p.high, "ok", "0")
	awaitOnlyHolder(p.high, p.low, vip)
}

func TestAStaticVIPFollowsItsTracker(t *testing.T) {
	p := newTracked(t)
	p.repository.push("web", `pools: main: announce: "static"
		services: web: {pools: ["main"], vip: "192.0.2.100", track: proxy: check: {type: "tcp", port: 8404, interval: "100ms"}, notify: ["note"]}`)
	p.high.start()
	p.high.awaitCondition(status.TrackerFailing, "127.0.0.1:8404", "refused")
	expect(t, "the VIP is held", p.high.Holds(vip), false)
	proxy := p.high.Serve("tcp", "127.0.0.1:8404")
	p.high.awaitAddress(vip, true)
	p.repository.push("route", `services: web: hostRoutes: out: {prefix: "198.51.100.0/24", via: "192.0.2.50"}`)
	p.high.sync()
	p.repository.push("route", `services: web: hostRoutes: out: {prefix: "198.51.100.0/24", via: "192.0.2.50", metric: 10}`)
	p.high.sync()
	must(t, contains(p.high.Run("ip", "route", "show", "198.51.100.0/24"), "metric 10"))
	p.high.Run("ip", "route", "del", "198.51.100.0/24")
	lab.Eventually(t, func() error { return contains(p.high.Run("ip", "route"), "metric 10") })
	proxy.Stop()
	p.high.awaitAddress(vip, false)
	const down = "fault web 192.0.2.100 0 0 [] vip=0 route=0"
	p.awaitRoles(p.high, down, "master web 192.0.2.100 0 0 [] vip=1 route=0", down)
}

func TestKeepalivedIsAPeerWithAWeightedScriptAndAVirtualMAC(t *testing.T) {
	t.Parallel()
	for name, priorities := range map[string][2]int{"as the backup": {150, 100}, "as the master": {100, 150}} {
		t.Run(name, func(t *testing.T) {
			p := newTracked(t)
			ours, theirs, dir := p.high, p.low, p.dirs[p.low]
			p.repository.push("web", fmt.Sprintf(`pools: main: vrrp: virtualMAC: true
				services: web: {pools: ["main"], vip: "192.0.2.100", vrid: 51, priorities: high: %d, track: ok: {file: "ok", weight: -60}}`, priorities[0]))
			p.write(theirs, "keepalived.conf", fmt.Sprintf(`
				vrrp_script ok {
					script "/bin/sh -c '! grep -qs 1 %s/ok'"
					weight -60
				}
				vrrp_instance web {
					interface eth0
					virtual_router_id 51
					version 3
					advert_int 0.5
					priority %d
					use_vmac
					virtual_ipaddress {
						192.0.2.100
					}
					track_script {
						ok
					}
				}`, dir, priorities[1]))
			// keepalived leaves this to its operator.
			theirs.SetSysctl("net/ipv4/conf/eth0/arp_announce", "2")
			must(t, os.Chmod(dir+"/keepalived.conf", 0o600))
			theirs.Start(theirs.Command("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
				"--use-file", dir+"/keepalived.conf", "--pid", dir+"/pid", "--vrrp_pid", dir+"/vrrp.pid"))
			ours.start()
			master, backup := ours, theirs
			if priorities[0] < priorities[1] {
				master, backup = theirs, ours
			}
			ours.Serve("tcp", ":80")
			theirs.Serve("tcp", ":80")
			for _, turn := range []struct {
				content       string
				holder, other *gateway
			}{{"0", master, backup}, {"1", backup, master}, {"0", master, backup}} {
				p.write(master, "ok", turn.content)
				awaitOnlyHolder(turn.holder, turn.other, vip)
				p.awaitAnswer(web4, turn.holder.Name)
				must(t, contains(p.client.Run("ip", "neighbor", "show", vip), "00:00:5e:00:01:33"))
			}
			counters := ours.status().Routers[0].Counters
			expect(t, "adverts that were amiss", counters.InvalidAdverts+counters.ForeignAdverts+counters.AddressMismatches, 0)
		})
	}
}

func (p *pair) awaitAnswer(address, want string) {
	p.high.t.Helper()
	lab.Eventually(p.high.t, func() error {
		if got, err := p.client.Ask("tcp", address); got != want {
			return fmt.Errorf("%q answers, want %q: %w", got, want, err)
		}
		return nil
	})
}

func TestAVirtualMACServesBothFamiliesAndGoesWithItsRouter(t *testing.T) {
	t.Parallel()
	p := newPair(t, steadyInterval)
	p.repository.push("web", dualStack+"\npools: main: vrrp: virtualMAC: true")
	p.high.Serve("tcp", ":80")
	p.low.Serve("tcp", ":80")
	p.start()
	for _, holder := range []*gateway{p.high, p.low} {
		p.awaitAnswer(web4, holder.Name)
		p.awaitAnswer("["+vip6+"]:80", holder.Name)
		must(t, contains(p.client.Run("ip", "neighbor"), vip+" dev eth0 lladdr 00:00:5e:00:01:33", vip6+" dev eth0 lladdr 00:00:5e:00:02:33"))
		if holder == p.high {
			expect(t, "the backup's macvlans are up", p.low.Run("ip", "link", "show", "up", "type", "macvlan"), "")
			p.high.vipsmith("handover").exits(0)
		}
	}
	t.Log("turning it off is no fault")
	before := p.low.transitions()
	p.repository.push("web", dualStack)
	p.low.sync()
	p.awaitAnswer(web4, p.low.Name)
	expect(t, "the transitions", p.low.transitions(), before)
	p.high.vipsmith("cleanup").exits(0)
	expect(t, "the macvlans after a cleanup", p.high.Run("ip", "link", "show", "type", "macvlan"), "")
	expect(t, "the macvlans", p.low.Run("ip", "link", "show", "type", "macvlan"), "")
}
