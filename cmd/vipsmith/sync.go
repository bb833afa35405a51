package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/model"
)

func newSyncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync",
		Short: "Poll now, and wait for the result",
		Long: `Poll now. Succeed if this host then holds the newest commit.

With --wait, keep polling until it holds that commit or a descendant, and fail
as soon as that one is rejected or held.`,
		Example: `  vipsmith sync --wait "$(git rev-parse HEAD)"`,
	}
	commit := command.Flags().String("wait", "", "the `COMMIT` to wait for")
	return newRemote(command, defaultTimeout, func(ctx context.Context, r *remote, _ []string) error {
		if *commit != "" && !model.IsHash(*commit) {
			return usageErrorf("--wait %q: give a commit's hash, of 4 to 40 digits", *commit)
		}
		var obstacle error
		for {
			reply, err := r.ask(ctx, model.Request{Command: model.SyncCommand, Commit: *commit})
			if waiting := reply.Waiting && *commit != ""; waiting {
				obstacle = err
			} else if ctx.Err() == nil || obstacle == nil || err == nil {
				return err
			}
			if !pause(ctx, time.Second) {
				return fmt.Errorf("%w: %w", context.Cause(ctx), obstacle)
			}
		}
	})
}
