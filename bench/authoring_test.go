//go:build bench && network && linux

package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

const runs = 5

// cost is the wall time of a command, and the peak memory of all its processes.
// That is sampled, because the kernel's own peak counts this process's before the exec.
type cost struct {
	seconds, memory samples
}

func (c *cost) measure(b *testing.B, dir, program string, args ...string) {
	b.Helper()
	var output bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir, command.Stdout, command.Stderr = dir, &output, &output
	started, ended, peak := time.Now(), make(chan error), 0.0
	succeed(b, command.Start())
	go func() { ended <- command.Wait() }()
	for {
		select {
		case <-time.After(5 * time.Millisecond):
			peak = max(peak, memoryOfFamily(command.Process.Pid))
		case err := <-ended:
			if err != nil {
				b.Fatalf("%s: %v\n%.2000s", command, err, &output)
			}
			c.seconds, c.memory = append(c.seconds, time.Since(started).Seconds()), append(c.memory, peak)
			return
		}
	}
}

// BenchmarkCheck runs a cold check and cue vet in turn.
func BenchmarkCheck(b *testing.B) {
	lab.RequirePrograms(b, "cue")
	for _, variant := range variants {
		dir := b.TempDir()
		variant.write(b, dir)
		var ours, theirs cost
		for range runs {
			ours.measure(b, dir, vipsmithBinary(b), "check")
			theirs.measure(b, dir, "cue", "vet", "-c", "./...")
		}
		reportRatio("check, "+variant.name, ours.seconds, "cue vet", theirs.seconds)
		report("check, %s: %s MB; cue vet: %s MB", variant.name, ours.memory, theirs.memory)
	}
}

// BenchmarkScale compares each kind of work with a tenth of it.
func BenchmarkScale(b *testing.B) {
	compare := func(name string, write func(dir string, tenths int), commands ...[]string) {
		small, large := b.TempDir(), b.TempDir()
		write(small, 1)
		write(large, 10)
		for _, command := range commands {
			var tenth, whole cost
			for range runs {
				for dir, c := range map[string]*cost{small: &tenth, large: &whole} {
					succeed(b, os.RemoveAll(filepath.Join(dir, "out")))
					c.measure(b, dir, vipsmithBinary(b), command...)
				}
			}
			report("%s of %s: %s s, %.1f times a tenth; %s MB, %.1f times", command[0], name,
				whole.seconds, whole.seconds.median()/tenth.seconds.median(), whole.memory, whole.memory.median()/tenth.memory.median())
		}
	}
	compare("50,000 services", func(dir string, tenths int) {
		work := standardFleet
		work.services *= tenths
		work.write(b, dir)
	}, []string{"check"}, []string{"render", "--host", "any"})
	compare("1,000 gateways in 500 clusters", func(dir string, tenths int) {
		writeSites(b, dir, 50*tenths)
		new(cost).measure(b, dir, vipsmithBinary(b), "lock")
	}, []string{"check"}, []string{"render", "--out", "out"})
	for _, dimension := range dimensions {
		compare(dimension.name, func(dir string, tenths int) {
			writeSchema(b, dir)
			dimension.write(b, dir, dimension.tenth*tenths)
			new(cost).measure(b, dir, vipsmithBinary(b), "lock")
		}, []string{"check"})
	}
}

// BenchmarkIdlePoll measures an agent that polls the standard fleet over HTTP,
// and finds no change. It makes a dry run, so that it needs no IPVS.
func BenchmarkIdlePoll(b *testing.B) {
	host, repository := lab.NewHost(b, "gw"), gittest.New(b)
	standardFleet.write(b, repository.Dir)
	repository.Commit("Start")
	server := repository.StartHTTP(gittest.ServerOptions{Listener: host.Listen("tcp", "127.0.0.1:0")})
	agent := startAgent(b, host, b.TempDir(), "--source", server.URL, "--dry-run", "--interval", "10ms")
	time.Sleep(5 * time.Second)
	var milliseconds samples
	first := agent.counters()
	for range runs {
		before := agent.counters().Polls
		cpu := cpuOfFamily(b, agent.Pid)
		time.Sleep(5 * time.Second)
		cpu = cpuOfFamily(b, agent.Pid) - cpu
		milliseconds = append(milliseconds, 1000*cpu.Seconds()/float64(agent.counters().Polls-before))
	}
	report("a poll with no change: %s ms of CPU, %d evaluations", milliseconds, agent.counters().Evaluations-first.Evaluations)
}
