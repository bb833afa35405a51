package health

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxCommLength is how much of a program's name the kernel keeps.
	maxCommLength = 15
	// Once a process has been missing for longAbsence, each scan is followed by a pause
	// of pausePerScan times its length, since a scan reads two files of every process.
	longAbsence  = 10 * time.Second
	pausePerScan = 50
	maxScanPause = time.Second
)

// processFinder looks for a process by its name. Its probes must not overlap.
type processFinder struct {
	name string
	// pid is that of the last match, or empty.
	pid                    string
	missingSince, nextScan time.Time
	buffer                 [4096]byte
}

func (f *processFinder) probe() error {
	if f.pid != "" {
		if matches, err := f.matches(f.pid); matches || err != nil {
			return err
		}
	}
	started := time.Now()
	if started.Before(f.nextScan) {
		return f.missing()
	}
	pid, err := f.scan()
	if err != nil {
		return err
	}
	f.pid = pid
	switch {
	case pid != "":
		f.missingSince = time.Time{}
		return nil
	case f.missingSince.IsZero():
		f.missingSince = started
	case started.Sub(f.missingSince) > longAbsence:
		f.nextScan = started.Add(min(pausePerScan*time.Since(started), maxScanPause))
	}
	return f.missing()
}

func (f *processFinder) missing() error {
	if _, err := os.ReadFile("/proc/1/comm"); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf(`no process named %q is in sight, and /proc hides those of other users; run "vipsmith doctor"`, f.name)
	}
	return fmt.Errorf("no process is named %q", f.name)
}

// scan returns the ID of a process that matches, or nothing.
func (f *processFinder) scan() (string, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return "", err
	}
	defer proc.Close()
	entries, err := proc.Readdirnames(0)
	if err != nil {
		return "", err
	}
	for _, pid := range entries {
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		if matches, err := f.matches(pid); matches || err != nil {
			return pid, err
		}
	}
	return "", nil
}

// matches takes the kernel's name for a process, as killall and keepalived do, or that
// of its first argument, as pidof does.
func (f *processFinder) matches(pid string) (bool, error) {
	stat, err := f.read(pid, "stat")
	comm, isLive := parseStat(stat)
	if !isLive || comm == f.name {
		return isLive, err
	}
	commandLine, err := f.read(pid, "cmdline")
	arguments := strings.Split(string(commandLine), "\x00")
	// A script's name comes after its interpreter's, and the kernel may have only the start of it.
	if len(f.name) <= maxCommLength || comm != f.name[:maxCommLength] {
		arguments = arguments[:1]
	}
	return slices.ContainsFunc(arguments, func(argument string) bool {
		// A title such as "nginx: master process /usr/sbin/nginx" starts with the name.
		word, _, _ := strings.Cut(argument, " ")
		return strings.TrimSuffix(word[strings.LastIndexByte(word, '/')+1:], ":") == f.name
	}), err
}

// parseStat reads "PID (NAME) STATE ...", where the name may hold any byte.
func parseStat(stat []byte) (comm string, isLive bool) {
	const state, threads = 0, 17
	start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
	fields := bytes.Fields(stat[end+1:])
	if start < 0 || end < start || len(fields) <= threads {
		return "", false
	}
	// A process whose first thread has ended looks like a zombie while the others run.
	hasEnded := bytes.ContainsAny(fields[state], "ZX") && slices.Contains([]string{"0", "1"}, string(fields[threads]))
	return string(stat[start+1 : end]), !hasEnded
}

// read returns the start of a process's file, until the next call, or nothing if the process is
// gone or hidden. It makes half the system calls of os.ReadFile.
func (f *processFinder) read(pid, file string) ([]byte, error) {
	n := 0
	fd, err := unix.Open("/proc/"+pid+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		n, err = unix.Read(fd, f.buffer[:])
		unix.Close(fd)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ESRCH) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read /proc/%s/%s: %w", pid, file, err)
	}
	return f.buffer[:n], nil
}
