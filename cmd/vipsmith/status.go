package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show this host's commit, VIPs and backends, or the whole fleet's",
		Long: `Show this host's commit, VIPs and backends.

With --fleet, ask the agent of every gateway in the topology, and print a row for
each. It fails if one is in trouble, or a VIP has no master or more than one.

With --wait, ask until every gateway holds that commit or a descendant, and it has
passed its trial there. Fail with the names of those that lag, refused it, or have
a service that served and has stopped.`,
		Example: `  sudo vipsmith status
  vipsmith status --fleet
  vipsmith status --fleet --wait HEAD --timeout 5m --gateway-selector cluster=paris`,
	}
	format := choiceFlag(command.Flags(), "format", "how to print the status", "text", "json")
	wholeFleet := command.Flags().Bool("fleet", false, "ask every gateway; the flags for sources, agents and --wait go with it")
	f := newFleetFlags(command.Flags())
	return newRemote(command, defaultTimeout, func(ctx context.Context, r *remote, _ []string) error {
		if *wholeFleet {
			return f.run(command.Context(), *format, r.timeout)
		}
		if err := f.refuseWithoutFleet(); err != nil {
			return err
		}
		reply, err := r.ask(ctx, model.Request{Command: model.StatusCommand})
		if err != nil {
			return err
		}
		return printAs(*format, reply.Status)
	})
}
