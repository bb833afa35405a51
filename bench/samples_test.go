//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// samples are repeated measurements of one thing.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) String() string {
	return fmt.Sprintf("%.3g (%.3g to %.3g)", s.median(), slices.Min(s), slices.Max(s))
}

// report prints a row of results. The log of a benchmark would cut it short.
func report(format string, args ...any) {
	fmt.Printf("RESULT "+format+"\n", args...)
}

func reportRatio(work string, ours samples, peer string, theirs samples) {
	report("%s: %s s; %s: %s s; ratio %.2f", work, ours, peer, theirs, ours.median()/theirs.median())
}

// memoryOf returns a process's resident memory in MB, or zero if it has ended.
func memoryOf(pid int) float64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return kilobytes * 1024 / 1e6
}

// familyOf lists a process and its children.
func familyOf(pid int) []int {
	pids := []int{pid}
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread.Name()))
		for child := range strings.FieldsSeq(string(children)) {
			number, _ := strconv.Atoi(child)
			pids = append(pids, number)
		}
	}
	return pids
}

func memoryOfFamily(pid int) (total float64) {
	for _, member := range familyOf(pid) {
		total += memoryOf(member)
	}
	return total
}

// cpuOfFamily returns the processor time of a process and its living children.
func cpuOfFamily(b *testing.B, pid int) (total time.Duration) {
	const tick, userTime, systemTime = 10 * time.Millisecond, 11, 12
	for _, member := range familyOf(pid) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", member))
		if err != nil && member != pid {
			continue
		}
		succeed(b, err)
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		for _, field := range fields[userTime : systemTime+1] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// awaitIdle keeps one measurement's aftermath out of the next. That includes the
// kernel's work on a namespace that has ended.
func awaitIdle(b *testing.B) {
	const idleField, ticksPerSecond, quiet = 4, 100, 0.8
	idleSeconds := func() float64 {
		text, err := os.ReadFile("/proc/stat")
		succeed(b, err)
		ticks, err := strconv.ParseFloat(strings.Fields(string(text))[idleField], 64)
		succeed(b, err)
		return ticks / ticksPerSecond
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		before := idleSeconds()
		if time.Sleep(time.Second); idleSeconds()-before > quiet*float64(runtime.NumCPU()) {
			return
		}
	}
	b.Log("the machine is busy")
}
