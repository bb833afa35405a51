package sandbox

import (
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// ownProgram names this very build, even after an upgrade has replaced its file.
func ownProgram() (string, error) {
	const running = "/proc/self/exe"
	if _, err := os.Stat(running); err != nil {
		return os.Executable()
	}
	return running, nil
}

// confine is best effort: watchMemory and the parent's deadline hold without it.
func confine(memory int64) {
	// If the whole machine runs short, this process should go first.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	_ = unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{})

	// RLIMIT_AS cannot serve, because the runtime reserves far more than it uses.
	// The margin is for memory that is mapped but already given back.
	status, _ := os.ReadFile("/proc/self/status")
	match := regexp.MustCompile(`VmData:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil || hasRaceDetector() {
		return
	}
	atStart, _ := strconv.ParseUint(string(match[1]), 10, 64)
	limit := atStart<<10 + uint64(memory+memory/4) + 128<<20
	_ = unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit})
}

// The race detector maps several times the heap for itself.
func hasRaceDetector() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
