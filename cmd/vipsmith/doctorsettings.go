package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/cli/doctor"
)

const serviceEnvFile = "/etc/vipsmith/agent.env"

// settings works out what the agent would run with.
func (f *doctorFlags) settings(command *cobra.Command) (s doctor.Settings, err error) {
	file := &settingsFile{path: f.envFile, root: command.Root(), flags: f.ofAgent}
	wasRead := file.read(isSet(command.Flags(), "env-file"))
	s.Incomplete = !wasRead && len(file.findings) > 0
	file.apply()

	sources := f.agent.sources
	s.Config, s.User, s.EnvFile = f.agent.config, f.user, cmp.Or(f.envFile, serviceEnvFile)
	s.Git, s.Limits, s.ReportSysctls = sources.options, sources.limits, *f.agent.sysctls == "report"
	if s.Host, err = hostOrOwnName(s.Host); err != nil {
		return s, err
	}
	f.ofAgent.VisitAll(func(flag *pflag.Flag) {
		for _, path := range valuesOf(flag) {
			if kind, _ := pflag.UnquoteUsage(flag); kind == "FILE" && path != "" && path != "in-cluster" {
				s.Files = append(s.Files, doctor.File{Flag: flag.Name, Path: path})
			}
		}
	})
	if file.sets("source") || file.sets("config-source") {
		s.Sources = sources.specs
	} else if info, err := os.Stat("layers"); err == nil && info.IsDir() {
		s.Sources = sources.specs
		if wasRead {
			file.note(doctor.Warning, 0, "it sets no source, so doctor checks the current directory", "set VIPSMITH_SOURCE before you start the service")
		}
	}
	s.Findings = file.findings
	listen, badAddress := listenAddress(s.Listen)
	s.Listen = listen
	for _, err := range []error{badAddress, checkKeyPair(s.Config), misspeltVariables(command, f.ofAgent).err()} {
		if err != nil {
			s.Findings = append(s.Findings, doctor.Finding{Result: doctor.Failure, Message: err.Error()})
		}
	}
	s.Origin = "flags and the environment"
	if wasRead {
		s.Origin = f.envFile
	}
	return s, nil
}

func valuesOf(flag *pflag.Flag) []string {
	if list, repeatable := flag.Value.(pflag.SliceValue); repeatable {
		return list.GetSlice()
	}
	return []string{flag.Value.String()}
}
