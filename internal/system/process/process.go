// Package process finds the programs that share this network namespace.
package process

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Process is a program that runs in this network namespace.
type Process struct {
	PID       string
	arguments []string
}

// Find lists those of a name, and one of each that share a command line.
func Find(name string) (found []Process) {
	// Unlike ns/net, this file is open to every user, and is as much the namespace's own.
	ours, err := os.Stat("/proc/self/net/dev")
	if err != nil {
		return nil
	}
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if comm, _ := os.ReadFile(dir + "/comm"); strings.TrimSpace(string(comm)) != name {
			continue
		}
		theirs, err := os.Stat(dir + "/net/dev")
		commandLine, _ := os.ReadFile(dir + "/cmdline")
		p := Process{filepath.Base(dir), strings.Split(strings.TrimSuffix(string(commandLine), "\x00"), "\x00")[1:]}
		if err == nil && os.SameFile(ours, theirs) && !slices.ContainsFunc(found, func(other Process) bool { return slices.Equal(other.arguments, p.arguments) }) {
			found = append(found, p)
		}
	}
	return found
}

// Root is the process's own file system, which may be a container's.
func (p Process) Root() string { return "/proc/" + p.PID + "/root" }

// Path finds a file as the process would.
func (p Process) Path(name string) string {
	if filepath.IsAbs(name) {
		return p.Root() + name
	}
	return "/proc/" + p.PID + "/cwd/" + name
}

// ParseFlags sets the flags that it is given, and passes over the others.
func (p Process) ParseFlags(flags *pflag.FlagSet) {
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	_ = flags.Parse(p.arguments) // the program itself has accepted them
}
