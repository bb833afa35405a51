//go:build kernel

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

const foreignRules = "-A -f 9 -s rr\n-A -t 192.0.2.9:443 -s rr\n-a -t 192.0.2.9:443 -r 10.1.0.9:443 -m -w 1\n"

func (g *gateway) loadRules(rules string) {
	g.t.Helper()
	command := g.Command("ipvsadm", "-R")
	command.Stdin = strings.NewReader(rules)
	run(g.t, command).exits(0)
}

func TestARestartWritesNothingAndDropsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.backend(1)
	s.backend(2)
	commit := s.repository.push("web", service("web", 100, 1, 2)+service("api", 101, 1)+service("db", 102, 2)+
		`services: web: check: {type: "tcp", timeout: "10s"}`)
	s.start()
	s.awaitRules(s.rendered())
	finish := s.keepAsking()

	for _, restart := range []struct {
		end   func()
		fault gittest.Fault
	}{{s.stop, gittest.Healthy}, {s.kill, gittest.Down}} {
		restart.end()
		s.server.SetFault(restart.fault)
		s.start()
		now := s.await("answers", func(now *status.Status) bool {
			return !slices.ContainsFunc(now.Services[0].Backends, func(b status.Backend) bool { return !b.Health.Answered })
		})
		expect(t, "writes and drift", now.Counters.Writes+now.Counters.Drift, 0)
		expect(t, "applied", now.Applied.Commit, commit)
	}
	finish()

	t.Log("after a reboot, the table is back while the first poll still hangs")
	want := s.rules()
	s.kill()
	s.Run("ipvsadm", "-C")
	s.Run("ip", "address", "del", vip+"/32", "dev", "eth0")
	s.server.SetFault(gittest.Hang)
	s.launch("--fetch-timeout", "1h")
	s.awaitRules(want)
	s.awaitAddress(vip, true)
	expectAnswers(t, s.client, "tcp", "192.0.2.101:80", 1, "b1")
	expect(t, "the last attempt", s.status().LastAttempt, nil)
	s.stop()
}

func TestForeignServicesSurviveEverything(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.loadRules(foreignRules + "-A -t 192.0.2.100:80 -s rr\n-a -t 192.0.2.100:80 -r 10.1.0.1:8080 -m -w 10\n")
	s.AddAddresses("eth0", "192.0.2.9")
	s.repository.push("web", service("web", 100, 1)+service("api", 101, 1))

	now := s.start()
	expect(t, "foreign", strings.Join(now.Foreign, "; "), "tcp 192.0.2.9:443; fwmark 9 (ipv4)")
	s.awaitLog("edit service tcp 192.0.2.100:80: scheduler rr -> wlc")

	t.Log("a service that we deleted is foreign when someone makes it again")
	s.repository.push("web", service("web", 100, 1))
	s.sync()
	const remade = "-A -t 192.0.2.101:80 -s rr\n"
	s.loadRules(remade)
	s.kill()
	s.start()
	expect(t, "the table", s.rules(), sortedLines(foreignRules+remade+s.rendered()))

	s.vipsmith("cleanup").exits(0, "delete service tcp 192.0.2.100:80", "delete address 192.0.2.100/32")
	s.syncFails("on hold")
	expect(t, "the table after cleanup", s.rules(), sortedLines(foreignRules+remade))
	s.vipsmith("resume").exits(0)
	expect(t, "the VIP is back", s.Holds(vip), true)

	s.stop()
	s.vipsmith("cleanup").exits(0, "delete service tcp 192.0.2.100:80")
	expect(t, "the table after cleanup with no agent", s.rules(), sortedLines(foreignRules+remade))
	expect(t, "our address and the foreign one", [2]bool{s.Holds(vip), s.Holds("192.0.2.9")}, [2]bool{false, true})
}

func TestDriftIsRepairedLoggedAndCounted(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.repository.push("web", service("web", 100, 1, 2))
	s.start("--resync", "300ms")
	want := s.rules()

	for _, edit := range []string{
		"ipvsadm -e -t 192.0.2.100:80 -r 10.1.0.1:8080 -m -w 3",
		"ipvsadm -a -t 192.0.2.100:80 -r 10.1.0.7:8080 -m",
		"ipvsadm -C",
		"ip address del 192.0.2.100/32 dev eth0",
	} {
		before, words := s.status().Counters.Drift, strings.Fields(edit)
		s.Run(words[0], words[1:]...)
		s.await("drift after "+edit, func(now *status.Status) bool { return now.Counters.Drift > before })
		s.awaitRules(want)
		s.awaitAddress(vip, true)
	}
	s.awaitLog("found drift")
	expect(t, "differences", s.metric("drift_total"), 1+1+3+1)

	t.Log("a dry run only reports it")
	s.stop()
	s.start("--resync", "300ms", "--dry-run")
	s.Run("ipvsadm", "-E", "-t", web4, "-s", "rr")
	now := s.await("drift", func(now *status.Status) bool { return now.Drift != nil })
	expect(t, "converged", now.Converged, false)
	s.awaitLog("edit service tcp 192.0.2.100:80: scheduler rr -> wlc\n")
	must(t, contains(s.rules(), "-s rr"))
	s.vipsmith("cleanup").exits(1, "dry run")
}

func TestDamagedStateDeletesNothingForeign(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.loadRules(foreignRules)
	s.repository.push("web", service("web", 100, 1)+service("old", 101, 1))
	s.once().exits(0)
	before := s.rules()

	t.Log("a record that has changed is not believed")
	owned := filepath.Join(s.stateDir, "owned.json")
	content, err := os.ReadFile(owned)
	must(t, err)
	must(t, os.WriteFile(owned, []byte(strings.Replace(string(content), "192.0.2.101:80", "192.0.2.9:443", 1)), 0o600))
	s.once().exits(0, "owned.json", "damaged")
	expect(t, "the table", s.rules(), before)

	t.Log("with no record at all, nothing is deleted")
	files, err := filepath.Glob(filepath.Join(s.stateDir, "*.json"))
	must(t, err)
	for _, file := range files {
		must(t, os.Truncate(file, 20))
	}
	s.repository.push("web", service("web", 100, 1))
	now := s.start()
	expect(t, "the table", s.rules(), before)
	must(t, contains(strings.Join(now.Foreign, " "), "192.0.2.101:80"))
	must(t, contains(strings.Join(now.Warnings, " "), "applied.json", "owned.json"))
}

func TestAFullDiskCostsNoService(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.backend(1)
	s.backend(2)
	must(t, syscall.Mount("tmpfs", s.stateDir, "tmpfs", 0, "size=256k"))
	t.Cleanup(func() { _ = syscall.Unmount(s.stateDir, syscall.MNT_DETACH) })
	// A local repository needs no cache, so the disk is first missed when saving.
	s.flags = []string{"--host", "gw", "--source", s.repository.URL()}
	s.repository.push("web", service("web", 100, 1))
	s.start()
	before := s.rules()

	filler := filepath.Join(s.stateDir, "filler")
	if err := os.WriteFile(filler, make([]byte, 1<<20), 0o600); err == nil {
		t.Fatal("the disk is not full")
	}
	s.repository.push("web", service("web", 100, 2)+service("api", 101, 1))
	s.syncFails("no space left on device")
	expect(t, "the table", s.rules(), before)

	s.kill()
	s.Run("ipvsadm", "-C")
	expect(t, "held by", s.start().Held.By, model.ByDisk)
	expect(t, "the restored table", s.rules(), before)

	must(t, os.Remove(filler))
	s.sync()
	s.awaitRules(s.rendered())
}
