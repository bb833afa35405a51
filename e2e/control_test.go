//go:build network

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestTheRemovalGuard(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	apply := func(vips int) {
		t.Helper()
		f.pushVIPs(vips)
		f.sync()
		f.expectVIPs(vips)
	}
	f.pushVIPs(10)
	f.start()
	t.Log("half may go, and so may any three, but not the last")
	apply(5)
	apply(2)
	f.pushVIPs(0)
	f.syncFails("remove every service of this host")
	f.repository.Commit("Confirm\n\nAllow-Removal: yes")
	f.sync()
	f.expectVIPs(0)

	apply(10)
	held := f.pushVIPs(4)
	f.syncFails("remove 6 of this host's 10 services", "Allow-Removal: yes")
	f.kill()
	now := f.start()
	expect(t, "held", [2]string{now.Held.Commit.Commit, now.Held.By}, [2]string{held, model.ByGuard})
	expect(t, "the metric", f.metric("commit_held", model.ByGuard), 1)
	f.expectVIPs(10)
	f.vipsmith("resume").exits(0, "allowed the held commit")
	f.expectVIPs(4)

	t.Log("a trailer counts on any commit since the applied one, and only once")
	apply(10)
	f.pushVIPs(4)
	f.syncFails("remove 6")
	f.repository.Commit("Confirm\n\nAllow-Removal: yes")
	f.repository.Commit("Something else")
	f.sync()
	f.expectVIPs(4)
	f.pushVIPs(0)
	f.syncFails("remove 4")

	t.Log("the end of a hold does not allow it")
	f.vipsmith("hold").exits(0)
	f.vipsmith("resume").exits(0, "still held")

	t.Log("nor does the loss of the last good state")
	f.kill()
	must(t, os.Truncate(filepath.Join(f.stateDir, "applied.json"), 5))
	expect(t, "held by", f.start().Held.By, model.ByGuard)

	t.Log("without a running agent, the approval waits for the next run")
	f.stop()
	f.once().exits(1, "is held")
	f.vipsmith("resume").exits(0, "allowed")
	f.once().exits(0)
	f.expectVIPs(0)

	f.pushVIPs(10)
	f.once().exits(0)
	f.pushVIPs(6)
	f.once("--max-removal", "30").exits(1, "more than 30%")
	f.pushVIPs(0)
	f.once("--max-removal", "100").exits(0)
}

func TestAHoldSurvivesARestartAndExpires(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.pushVIPs(1)
	f.start("--resync", "50ms")
	f.vipsmith("hold", "--for", "1h", "--reason", "switch\x1b[2J upgrade").exits(0)
	f.pushVIPs(2)
	f.syncFails("on hold")
	f.kill()
	f.start("--resync", "50ms")
	f.vipsmith("status").exits(0, `switch\x1b[2J upgrade`)
	f.expectVIPs(1)

	t.Log("drift is still repaired")
	f.Run("ip", "address", "del", "192.0.2.100/32", "dev", "eth0")
	f.awaitAddress("192.0.2.100", true)

	t.Log("resume needs no git")
	f.server.SetFault(gittest.Down)
	f.vipsmith("resume").exits(0, "lifted the hold")
	f.expectVIPs(2)
	f.server.SetFault(gittest.Healthy)

	f.vipsmith("hold").exits(0)
	commit := f.pushVIPs(3)
	f.syncFails("on hold")
	f.vipsmith("hold", "--for", "100ms").exits(0)
	f.awaitCommit(commit)
	expect(t, "the hold", f.status().Hold, nil)
}

func TestARollbackLastsUntilThePlanChanges(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	first := f.pushVIPs(1)
	f.start()
	f.vipsmith("rollback").exits(1, "no earlier plan")
	second := f.pushVIPs(2)
	f.sync()
	f.pushVIPs(3)
	f.sync()
	f.repository.Commit("Change nothing here")
	f.sync()

	f.server.SetFault(gittest.Down)
	f.vipsmith("rollback", "ffff").exits(1, "choose from", first[:12])
	f.vipsmith("rollback").exits(0, second[:12])
	f.expectVIPs(2)
	f.server.SetFault(gittest.Healthy)
	f.kill()
	expect(t, "held by", f.start().Held.By, model.ByRollback)
	f.expectVIPs(2)
	f.repository.Write("README", "The bad plan stays away.")
	f.repository.Commit("Add a README")
	f.syncFails("rolled back")
	f.expectVIPs(2)

	f.vipsmith("rollback").exits(0, first[:12])
	f.vipsmith("rollback", second[:7]).exits(0)
	f.expectVIPs(2)
	f.vipsmith("rollback", first[:7]).exits(0)
	f.repository.push("vips", "services: {")
	f.syncFails("rejected")
	f.expectVIPs(1)
	f.pushVIPs(4)
	f.sync()
	f.expectVIPs(4)

	f.vipsmith("rollback").exits(0, first[:12])
	f.vipsmith("resume").exits(0, "ended the rollback")
	f.expectVIPs(4)
}

func TestAnUnknownHostKeepsItsStateUntilCleanup(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.pushVIPs(2)
	f.start()
	f.repository.push("site", strings.Replace(floatingSite, "gw:", "renamed:", 1))
	f.syncFails(`no gateway "gw"`, "vipsmith cleanup")
	f.kill()
	f.Run("ip", "address", "del", "192.0.2.100/32", "dev", "eth0")
	f.start()
	f.expectVIPs(2)

	f.vipsmith("cleanup").exits(0)
	f.expectVIPs(0)
	code, _ := f.http(http.MethodGet, "/readyz")
	expect(t, "readiness", code, http.StatusServiceUnavailable)

	f.repository.push("site", floatingSite)
	f.sync()
	f.expectVIPs(2)
}

func TestTheStateDirectoryIsGuarded(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "setpriv")
	f := newFloater(t, "http")
	f.stateDir = filepath.Join(f.stateDir, strings.Repeat("long-", 30))
	f.vipsmith("status").exits(1, "no agent is running")
	f.vipsmith("hold").exits(1, "no agent is running")
	f.pushVIPs(1)
	f.start()
	f.once().exits(1, "another vipsmith agent")

	t.Log("an ordinary user can neither run an agent nor command one, whatever the modes say")
	for dir := f.stateDir; dir != os.TempDir(); dir = filepath.Dir(dir) {
		must(t, os.Chmod(dir, 0o755))
	}
	asNobody := func(command string) result {
		return run(t, f.Command("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", binary(t), command, "--state-dir", f.stateDir))
	}
	asNobody("agent").exits(1, "no privilege", "CAP_NET_ADMIN")
	asNobody("cleanup").exits(1, "run as root")
	must(t, os.Chmod(filepath.Join(f.stateDir, "agent.sock"), 0o666))
	asNobody("cleanup").exits(1, "only root")

	t.Log("the files of a later release are refused, and left alone")
	f.stop()
	const newer = `{"version": 3, "anything": "else"}`
	path := filepath.Join(f.stateDir, "owned.json")
	must(t, os.WriteFile(path, []byte(newer), 0o600))
	f.pushVIPs(2)
	f.once().exits(1, "owned.json", "format version 3", "upgrade vipsmith")
	content, err := os.ReadFile(path)
	must(t, err)
	expect(t, "the file", string(content), newer)
	f.expectVIPs(1)
}

func TestNothingKeepsTheLastGoodStateFromReturning(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.pushVIPs(2)
	f.start("--resync", "50ms")
	reboot := func() { f.Run("ip", "address", "del", "192.0.2.100/32", "dev", "eth0") }

	t.Log("not files that were deleted under the agent")
	for _, name := range []string{"applied.json", "owned.json", "plans"} {
		must(t, os.RemoveAll(filepath.Join(f.stateDir, name)))
	}
	lab.Eventually(t, func() error {
		plans, _ := filepath.Glob(filepath.Join(f.stateDir, "plans", "*.json"))
		files, _ := filepath.Glob(filepath.Join(f.stateDir, "*.json"))
		return contains(strings.Join(append(files, plans...), " "), "applied.json", "owned.json", "plans/")
	})
	f.stop()
	reboot()
	f.server.SetFault(gittest.Down)
	f.Listen("tcp", "192.0.2.2:9747")
	f.start("--listen", "192.0.2.2:9747")
	f.expectVIPs(2)
	f.stop()

	t.Log("nor a wrong flag")
	reboot()
	f.once("--trusted-keys", "/missing").exits(1, "/missing")
	f.expectVIPs(2)

	t.Log("and the plan tells a cleanup what a damaged record cannot")
	must(t, os.Truncate(filepath.Join(f.stateDir, "owned.json"), 5))
	f.vipsmith("cleanup").exits(0, "owned.json")
	f.expectVIPs(0)
}

func TestWithoutIPVSTheAgentSaysWhatToDo(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.repository.push("web", `services: web: {vip: "203.0.113.1", ports: http: port: 80}`)
	result := f.once()
	if _, err := os.Stat("/proc/net/ip_vs"); err == nil {
		result.exits(0)
	} else {
		result.exits(1, "this kernel has no IPVS", "modprobe ip_vs")
		f.repository.push("site", strings.Replace(floatingSite, "static", "vrrp", 1))
		f.repository.push("web", `services: web: {pools: ["main"], vip: "192.0.2.100", vrid: 1, ports: http: port: 80, whenEmpty: "remove"}`)
		f.start()
		expect(t, "ready to be the master", f.status().Routers[0].Ready, false)
	}
}

func TestAVIPWaitsForItsInterfaceAndMovesWithoutAGap(t *testing.T) {
	t.Parallel()
	f := newFloater(t, "http")
	f.pushVIPs(1)
	f.start()
	f.repository.Write("hosts/gw/link.cue", "package topology\ngateways: gw: interface: \"eth1\"")
	commit := f.repository.Commit("Move the VIPs")
	f.syncFails(`interface "eth1" does not exist`)
	f.expectVIPs(1)

	lab.NewSegment(t).Join(f.Host, "eth1", "192.0.2.9/24")
	f.awaitCommit(commit)
	expect(t, "the VIP's interface", strings.Fields(f.Run("ip", "-brief", "address", "show", "to", "192.0.2.100"))[0][:4], "eth1")
}
