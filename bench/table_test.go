//go:build bench && kernel && linux

package bench

import (
	"fmt"
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/moby/ipvs"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const rounds, changesPerRound = 3, 3

// timeUntil returns the seconds from an action until the kernel holds all of a
// service's backends, with their weights. Both programs load services in order.
func timeUntil(b *testing.B, host *lab.Host, work fleet, service int, act func()) float64 {
	handle, err := ipvs.New(host.Path())
	succeed(b, err)
	defer handle.Close()
	wanted := &ipvs.Service{AddressFamily: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, Address: net.ParseIP(vipOf(service)), Port: 80}
	awaitIdle(b)
	started := time.Now()
	for act(); time.Since(started) < 5*time.Minute; time.Sleep(20 * time.Millisecond) {
		destinations, _ := handle.GetDestinations(wanted)
		total := 0
		for _, destination := range destinations {
			total += destination.Weight
		}
		if total == work.weightOf(service, 0)+10*(backendsPerService-1) {
			return time.Since(started).Seconds()
		}
	}
	b.Fatal("the table never came")
	return 0
}

// figures are one program's.
type figures struct {
	start, firstStart, change, memory samples
}

func (f *figures) measureKeepalived(b *testing.B) {
	host, dir, work := lab.NewHost(b, "gw"), b.TempDir(), standardFleet
	writeFile(b, dir, "keepalived.conf", work.keepalived())
	var process *lab.Process
	f.start = append(f.start, timeUntil(b, host, work, work.services-1, func() {
		process = host.Start(host.Command("keepalived", "--dont-fork", "--no-syslog", "--check", "--use-file", filepath.Join(dir, "keepalived.conf"),
			"--pid", filepath.Join(dir, "pid"), "--checkers_pid", filepath.Join(dir, "checkers.pid")))
	}))
	for range changesPerRound {
		work.weight++
		writeFile(b, dir, "keepalived.conf", work.keepalived())
		f.measureChange(b, host, work, process)
	}
	awaitIdle(b)
	f.memory = append(f.memory, memoryOfFamily(process.Pid))
}

func (f *figures) measureChange(b *testing.B, host *lab.Host, work fleet, process *lab.Process) {
	f.change = append(f.change, timeUntil(b, host, work, work.services/2, func() { succeed(b, process.Signal(syscall.SIGHUP)) }))
}

// site is a repository of some work, and an agent's state after it has applied that.
type site struct {
	work       fleet
	repository *gittest.Repository
	stateDir   string
}

func newSite(b *testing.B, work fleet) *site {
	s := &site{work, gittest.New(b), b.TempDir()}
	work.write(b, s.repository.Dir)
	s.repository.Commit("Start")
	s.repository.Git("gc", "--quiet")
	b.Run("prepare", func(b *testing.B) { s.start(b, lab.NewHost(b, "gw")).sync() })
	return s
}

func (s *site) start(b *testing.B, host *lab.Host, flags ...string) runningAgent {
	return startAgent(b, host, s.stateDir, append(flags, "--source", s.repository.URL())...)
}

func (f *figures) measureAgent(b *testing.B, s *site) {
	host := lab.NewHost(b, "gw")
	var agent runningAgent
	f.start = append(f.start, timeUntil(b, host, s.work, s.work.services-1, func() { agent = s.start(b, host) }))
	agent.sync()
	before := agent.counters().Writes
	for range changesPerRound {
		s.work.reweigh(b, s.repository.Dir)
		s.repository.Commit("Change a weight")
		f.measureChange(b, host, s.work, agent.Process)
	}
	awaitIdle(b)
	f.memory = append(f.memory, memoryOfFamily(agent.Pid))
	if writes := agent.counters().Writes - before; writes != changesPerRound {
		b.Errorf("%d writes for %d weights", writes, changesPerRound)
	}
}

func (f *figures) measureFirstStart(b *testing.B, s *site) {
	host := lab.NewHost(b, "gw")
	f.firstStart = append(f.firstStart, timeUntil(b, host, s.work, s.work.services-1, func() {
		startAgent(b, host, b.TempDir(), "--source", s.repository.URL())
	}))
}

// BenchmarkTable times the standard fleet's way into the kernel beside keepalived's.
// Each measurement is a benchmark of its own, so that its namespace ends with it.
func BenchmarkTable(b *testing.B) {
	lab.RequireIPVS(b)
	lab.RequirePrograms(b, "keepalived")
	var ours, theirs figures
	standard := newSite(b, standardFleet)
	for round := range rounds {
		b.Run(fmt.Sprint("keepalived", round), theirs.measureKeepalived)
		b.Run(fmt.Sprint("vipsmith", round), func(b *testing.B) { ours.measureAgent(b, standard) })
		b.Run(fmt.Sprint("first", round), func(b *testing.B) { ours.measureFirstStart(b, standard) })
	}
	reportRatio("start to full table, from saved state", ours.start, "keepalived", theirs.start)
	reportRatio("start to full table, from git", ours.firstStart, "keepalived", theirs.start)
	reportRatio("one weight", ours.change, "keepalived", theirs.change)
	report("resident memory after commits: %s MB; keepalived: %s MB", ours.memory, theirs.memory)

	b.Run("restart", func(b *testing.B) { standard.measureRestart(b) })
	for _, variant := range variants[1:4] {
		var f figures
		s := newSite(b, variant.fleet)
		b.Run(variant.name, func(b *testing.B) { f.measureAgent(b, s) })
		reportRatio("one weight, "+variant.name, f.change, "keepalived", theirs.change)
	}
}

// measureRestart also samples the memory while the agent polls and looks for drift at its usual pace.
func (s *site) measureRestart(b *testing.B) {
	host := lab.NewHost(b, "gw")
	first := s.start(b, host)
	first.sync()
	succeed(b, first.Kill())
	_ = first.Wait()
	agent := s.start(b, host, "--resync", "30s", "--interval", "15s")
	agent.sync()
	s.repository.Write("hosts/other/layer.cue", "package topology")
	s.repository.Commit("Change another host")
	agent.sync()
	var memory samples
	for range 75 {
		time.Sleep(time.Second)
		memory = append(memory, memoryOf(agent.Pid))
	}
	report("writes for a restart and a commit for another host: %d", agent.counters().Writes)
	report("steady resident memory: %s MB", memory)
}
