package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newHoldCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "hold",
		Short: "Keep new commits off this host",
		Long: `Keep new commits off this host, across restarts, until the hold expires or
"vipsmith resume". Health checks, failover and the repair of drift go on.`,
		Example: `  vipsmith hold --for 1h --reason "switch upgrade"`,
	}
	request := model.Request{Command: model.HoldCommand}
	orderFlags(command, &request)
	return newRemote(command, usualTimeout, func(ctx context.Context, r *remote, _ []string) error { return r.tell(ctx, request) })
}

func orderFlags(command *cobra.Command, request *model.Request) {
	durationFlag(command.Flags(), &request.For, "for", 0, 1, "how long it lasts (default: until it is undone)")
	command.Flags().StringVar(&request.Reason, "reason", "", "`TEXT` for the status and the log")
}

func newResumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   model.ResumeCommand,
		Short: "End a hold, a rollback or a handover, or allow a held removal",
		Long: `End a hold, a rollback and a handover. If there is none, let through the commit
that the removal guard holds now. Drains stay.`,
	}
	onlyHandover := command.Flags().Bool("handover", false, "end only a handover, in the running agent")
	return newRemote(command, usualTimeout, func(ctx context.Context, r *remote, _ []string) error {
		if *onlyHandover {
			return r.tell(ctx, model.Request{Command: model.RejoinCommand})
		}
		return r.tell(ctx, model.Request{Command: model.ResumeCommand})
	})
}
