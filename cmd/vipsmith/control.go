package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/host/state"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status/control"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

func stateDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "state-dir", agent.DefaultStateDir, "the agent's state directory, `DIR`")
}

// remote is this host's agent, as a command reaches it.
type remote struct {
	stateDir string
	timeout  time.Duration
	// mayBeNew lets any order go to a state directory that no agent has used yet.
	mayBeNew bool
}

// newRemote gives a command its flags, and its work a context that ends at --timeout.
func newRemote(command *cobra.Command, timeout time.Duration, work func(ctx context.Context, r *remote, args []string) error) *cobra.Command {
	r := &remote{}
	stateDirFlag(command.Flags(), &r.stateDir)
	durationFlag(command.Flags(), &r.timeout, "timeout", timeout, 0, "how long to wait at most; 0 waits without end")
	if command.Args == nil {
		command.Args = cobra.NoArgs
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, cancel := command.Context(), func() {}
		if r.timeout > 0 {
			ctx, cancel = context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("gave up after --timeout %s", r.timeout))
		}
		defer cancel()
		return work(ctx, r, args)
	}
	return command
}

const defaultTimeout = time.Minute

// offlineCommands need only the state directory.
var offlineCommands = []string{model.HoldCommand, model.ResumeCommand, model.CleanupCommand}

// ask returns a refusal as an error, together with the reply.
func (r *remote) ask(ctx context.Context, request model.Request) (*control.Reply, error) {
	reply, err := control.Call(ctx, r.stateDir, request)
	if errors.Is(err, control.ErrNoAgent) && (r.mayBeNew || (slices.Contains(offlineCommands, request.Command) && state.WasUsed(r.stateDir))) {
		reply = &control.Reply{}
		reply.Reply, err = agent.Offline(ctx, r.stateDir, request)
	}
	if err != nil {
		return &control.Reply{}, err
	}
	for _, message := range reply.Messages {
		fmt.Println(prose.Printable(message))
	}
	for _, warning := range reply.Warnings {
		warn("%s", prose.Printable(warning))
	}
	if reply.Error == "" {
		return reply, nil
	}
	lines := strings.Split(strings.ReplaceAll(reply.Error, "\t", "    "), "\n")
	return reply, errors.New(strings.Join(slicesx.Map(lines, prose.Printable), "\n"))
}

func (r *remote) tell(ctx context.Context, request model.Request) error {
	_, err := r.ask(ctx, request)
	return err
}

// newOrderCommand is for a command that has nothing to say but its name.
func newOrderCommand(command *cobra.Command) *cobra.Command {
	return newRemote(command, defaultTimeout, func(ctx context.Context, r *remote, _ []string) error {
		return r.tell(ctx, model.Request{Command: command.Name()})
	})
}

// pause reports false if the context ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
