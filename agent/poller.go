package agent

import (
	"context"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/poll"
	"github.com/vipsmith/vipsmith/internal/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/state"
	"github.com/vipsmith/vipsmith/topology"
)

type (
	poller     = poll.Poller[*state.Plan]
	candidate  = poll.Candidate[*state.Plan]
	pollResult = poll.Result[*state.Plan]
)

func newPoller(config Config, heap *heap) *poller {
	var reader compile.Reader
	return poll.New(poll.Options[*state.Plan]{
		Sources: config.Sources, Git: config.Git, Interval: config.Interval, Signal: config.Poll, BadSetting: config.BadSetting,
		Limits: sandbox.Limits{Timeout: config.EvalTimeout, Memory: config.EvalMemory},
		Read: func(snapshots []source.Snapshot) (*compile.Sources, error) {
			return reader.Host(snapshots, config.Host)
		},
		Compile: func(ctx context.Context, compiler *compile.Compiler, sources *compile.Sources) (*state.Plan, string, topology.Diagnostics, error) {
			defer heap.burst()()
			plan, warnings, err := compiler.Host(ctx, sources, config.Host)
			if err != nil {
				return nil, "", nil, err
			}
			sealed, err := state.Seal(plan)
			return sealed, sealed.Hash, warnings, err
		},
	})
}
