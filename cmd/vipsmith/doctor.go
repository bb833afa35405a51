package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/cli/doctor"
)

type doctorFlags struct {
	agent agentFlags
	// ofAgent is the part of the command's flags that the agent has too.
	ofAgent       *pflag.FlagSet
	envFile, user string
	format        *string
}

func newDoctorCommand() *cobra.Command {
	f := &doctorFlags{ofAgent: pflag.NewFlagSet("agent", pflag.ContinueOnError)}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, and say how to fix what is wrong",
		Long: `Check whether this host can run its plan, and say how to fix each finding.

Doctor changes nothing, and works with or without a running agent. It takes the
agent's flags, and reads the service's settings from --env-file, which flags and
the environment override. It exits 1 if a check fails, but not for a warning.`,
		Example: "  sudo vipsmith doctor\n  sudo vipsmith doctor --source ./topology --host gw-a1 --agent-user root",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	f.agent.register(f.ofAgent)
	// No check depends on these. They are taken so that "doctor" can replace "agent" in any command.
	for _, name := range []string{"once", "dry-run", "interval", "resync", "max-removal", "connection-sync", "destination-metrics", "log-format", "log-level"} {
		f.ofAgent.Lookup(name).Hidden = true
	}
	flags := command.Flags()
	flags.AddFlagSet(f.ofAgent)
	flags.StringVar(&f.envFile, "env-file", serviceEnvFile, "systemd environment `FILE` that holds the agent's settings; empty for none")
	flags.StringVar(&f.user, "agent-user", "", "the `USER` that runs the agent (default: that of vipsmith.service if it is installed, or else you)")
	f.format = choiceFlag(flags, "format", "how to print the findings", "text", "json")
	return command
}

func (f *doctorFlags) run(command *cobra.Command) error {
	settings, err := f.settings(command)
	if err != nil {
		return err
	}
	report, err := doctor.Examine(command.Context(), settings)
	if err != nil {
		return err
	}
	err = printAs(*f.format, report)
	if err == nil && report.Count(doctor.Failure) > 0 {
		return errReported
	}
	return err
}
