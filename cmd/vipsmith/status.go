package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/control"
)

func newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show this host's commit, VIPs and backends",
	}
	format := choiceFlag(command.Flags(), "format", "how to print the status", "text", "json")
	return newRemote(command, usualTimeout, func(ctx context.Context, r *remote, _ []string) error {
		reply, err := r.ask(ctx, control.Request{Command: control.Status})
		if err != nil {
			return err
		}
		if *format == "text" {
			return reply.Status.WriteText(os.Stdout)
		}
		return printJSON(reply.Status)
	})
}
