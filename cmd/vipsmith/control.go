package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/prose"
	"github.com/vipsmith/vipsmith/internal/state"
)

func stateDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "state-dir", agent.DefaultStateDir, "the agent's state directory, `DIR`")
}

// remote is this host's agent, as a command reaches it.
type remote struct {
	stateDir string
	timeout  time.Duration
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

const usualTimeout = time.Minute

// ask returns a refusal as an error, together with the reply.
func (r *remote) ask(ctx context.Context, request control.Request) (*control.Reply, error) {
	reply, err := control.Call(ctx, r.stateDir, request)
	if errors.Is(err, control.ErrNoAgent) && state.WasUsed(r.stateDir) {
		reply, err = r.withoutAgent(ctx, request, err)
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
	for i, line := range lines {
		lines[i] = prose.Printable(line)
	}
	return reply, errors.New(strings.Join(lines, "\n"))
}

// withoutAgent carries out the orders that need only the state directory.
func (r *remote) withoutAgent(ctx context.Context, request control.Request, noAgent error) (*control.Reply, error) {
	var reply control.Reply
	var err error
	switch request.Command {
	case control.Hold:
		reply.Messages, err = agent.Hold(ctx, r.stateDir, request.For, request.Reason)
	case control.Resume:
		reply.Messages, err = agent.Resume(ctx, r.stateDir)
	case control.Cleanup:
		reply.Messages, err = agent.Cleanup(ctx, r.stateDir)
	default:
		return nil, noAgent
	}
	if err != nil {
		reply.Error = err.Error()
	}
	return &reply, nil
}

func (r *remote) tell(ctx context.Context, request control.Request) error {
	_, err := r.ask(ctx, request)
	return err
}

// newOrderCommand is for a command that has nothing to say but its name.
func newOrderCommand(command *cobra.Command) *cobra.Command {
	return newRemote(command, usualTimeout, func(ctx context.Context, r *remote, _ []string) error {
		return r.tell(ctx, control.Request{Command: command.Name()})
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
