package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/cli/doctor"
	"github.com/vipsmith/vipsmith/internal/cli/envfile"
)

// settingsFile gives the agent's flags the values of the service's environment file.
type settingsFile struct {
	path      string
	root      *cobra.Command
	flags     *pflag.FlagSet
	variables map[string]envfile.Value
	findings  []doctor.Finding
}

// note takes line 0 for the whole file.
func (f *settingsFile) note(result doctor.Result, line int, problem, fix string) {
	place := f.path
	if line > 0 {
		place += fmt.Sprint(":", line)
	}
	f.findings = append(f.findings, doctor.Finding{Result: result, Message: place + ": " + problem, Fix: fix})
}

func (f *settingsFile) read(required bool) bool {
	content, err := os.ReadFile(f.path)
	switch {
	case f.path == "" || (errors.Is(err, fs.ErrNotExist) && !required):
		return false
	case errors.Is(err, fs.ErrPermission):
		f.note(doctor.Skipped, 0, "no permission to read it, so the other checks lack the service's settings", "run doctor as root")
		return false
	case err != nil:
		f.note(doctor.Failure, 0, errors.Unwrap(err).Error(), "correct --env-file")
		return false
	}
	parsed, err := envfile.Parse(content)
	if err != nil {
		f.note(doctor.Failure, 0, err.Error()+", so systemd does not load it", "save it as UTF-8")
		return false
	}
	for _, mistake := range parsed.Mistakes {
		f.note(doctor.Warning, mistake.Line, mistake.Problem, mistake.Fix)
	}
	f.variables = parsed.Variables
	return true
}

// fetchVariable matches the further variables on which reaching a source depends.
var fetchVariable = regexp.MustCompile(`^((?i:https?_proxy|no_proxy)|SSL_CERT_(FILE|DIR))$`)

func (f *settingsFile) apply() {
	var known []string
	f.flags.VisitAll(func(flag *pflag.Flag) {
		known = append(known, variableOf(flag.Name))
		if value := f.variables[variableOf(flag.Name)]; value.Text != "" && !isSet(f.flags, flag.Name) {
			f.set(flag, value)
		}
	})
	for _, name := range slices.Sorted(maps.Keys(f.variables)) {
		if fetchVariable.MatchString(name) && os.Getenv(name) == "" {
			os.Setenv(name, f.variables[name].Text)
		} else if !slices.Contains(known, name) {
			f.noteUnknown(name)
		}
	}
}

func (f *settingsFile) set(flag *pflag.Flag, value envfile.Value) {
	variable := variableOf(flag.Name)
	if err := setFromText(flag.Value, value.Text); err != nil {
		f.note(doctor.Failure, value.Line, "the agent takes no commit with this "+variable, err.Error())
		return
	}
	kind, _ := pflag.UnquoteUsage(flag)
	isRelative := func(path string) bool {
		return !filepath.IsAbs(path) && path != "in-cluster" && !strings.Contains(path, ":")
	}
	if (kind == "FILE" || kind == "DIR" || kind == "SOURCE") && slices.ContainsFunc(valuesOf(flag), isRelative) {
		f.note(doctor.Warning, value.Line, variable+" is a relative path, which the service does not take from this directory", "write an absolute path, with no ~ or variable")
	}
}

func (f *settingsFile) noteUnknown(name string) {
	problem, value := "the agent has no setting "+name, f.variables[name]
	if meant, isNear := meantFlag(name, f.root, f.flags); isNear && value.Text != "" {
		f.note(doctor.Failure, value.Line, problem, "did you mean "+variableOf(meant)+"?")
	} else if strings.HasPrefix(strings.ToUpper(name), variablePrefix) {
		f.note(doctor.Warning, value.Line, problem, `delete it: "vipsmith agent --help" lists the settings`)
	}
}

// sets reports whether a flag has a value from the file, or from anything that overrides it.
func (f *settingsFile) sets(flag string) bool {
	return isSet(f.flags, flag) || f.variables[variableOf(flag)].Text != ""
}
