package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/cli/rollout"
	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/source"
)

func newRolloutCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollout [COMMIT]",
		Short: "Take a commit through the fleet, one wave at a time",
		Long: `Take a commit, by default HEAD, through the fleet, one wave at a time.

It moves a wave's branch to the commit, waits until that wave's gateways have
applied it, watches them for the wave's soak, and goes on. If a gateway refuses
the commit, a VIP loses its master or a service stops, it moves the branches back
and fails. It can be killed and run again.

It pushes to the first source or, in a clone, to the branch that the clone tracks.`,
		Example: `  git push && vipsmith rollout --ssh-key ~/.ssh/deploy
  vipsmith rollout --dry-run
  vipsmith rollout 3f2a9c1 --to 10-canary --source https://git.example.com/ops/lb.git#main --token-file token`,
		Args: cobra.MaximumNArgs(1),
	}
	var options rollout.Options
	f, flags := &surveyFlags{}, command.Flags()
	f.register(flags)
	flags.StringVar(&options.To, "to", "", "stop once this `WAVE` has passed")
	flags.BoolVar(&options.All, "all", false, "move the branches at once, and ask no gateway")
	flags.BoolVar(&options.DryRun, "dry-run", false, "list the waves, and move nothing")
	durationFlag(flags, &options.Timeout, "timeout", 10*time.Minute, time.Millisecond, "how long to wait for each wave, apart from its soak")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, revision := command.Context(), "HEAD"
		if len(args) > 0 {
			revision = args[0]
		}
		// An unset variable in a CI job must not widen the rollout.
		if flags.Changed("to") && options.To == "" {
			return usageErrorf("--to is empty: name a wave")
		}
		return f.with(ctx, func(w *workspace, surveyOf surveyor) (err error) {
			roster, commit, err := w.rosterAt(ctx, revision)
			if err != nil {
				return err
			}
			if options.Survey, err = surveyOf(roster); err != nil {
				return err
			}
			if options.Repository, err = w.Upstream(f.sources.options); err != nil {
				return err
			}
			options.Commit, options.Out = commit, os.Stdout
			options.HasWaves = func(commit string) bool {
				roster, _, err := w.rosterAt(ctx, commit)
				return err == nil && roster.Waves != nil
			}
			return rollout.Run(ctx, options)
		})
	}
	return command
}

func (w *workspace) rosterAt(ctx context.Context, revision string) (_ *compile.Roster, commit string, _ error) {
	snapshot, err := w.Base(ctx, revision)
	if err != nil {
		return nil, "", err
	}
	roster, err := w.roster(ctx, append([]source.Snapshot{snapshot}, w.snapshots[1:]...)...)
	return roster, snapshot.Commit, err
}
