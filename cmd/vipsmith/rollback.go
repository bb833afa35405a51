package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newRollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback [COMMIT]",
		Short: "Return this host to an earlier commit, without git",
		Long: `Return this host to a commit that it applied earlier: by default, the latest one
that gave it another plan. It stays there until a new commit arrives, or
"vipsmith resume".`,
		Args: cobra.MaximumNArgs(1),
	}
	return newRemote(command, usualTimeout, func(ctx context.Context, r *remote, args []string) error {
		return r.tell(ctx, model.Request{Command: model.RollbackCommand, Commit: append(args, "")[0]})
	})
}
