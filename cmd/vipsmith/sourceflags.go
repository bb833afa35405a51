package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
)

// sourceFlags are the flags of every command that reads the topology.
type sourceFlags struct {
	specs   []string
	options source.Options
	limits  sandbox.Limits
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	registerSourceList(flags, &f.specs)
	flags.StringVar(&f.options.TokenFile, "token-file", "", "`FILE` that holds the token for the first HTTPS source, or one for each server")
	flags.StringVar(&f.options.CAFile, "ca-file", "", "`FILE` of further CA certificates for HTTPS sources")
	flags.BoolVar(&f.options.InsecureHTTP, "insecure-http", false, "allow credentials in the clear, and unsigned commits, over http://")
	flags.StringVar(&f.options.SSHKeyFile, "ssh-key", "", "`FILE` that holds the private key for SSH sources")
	flags.StringVar(&f.options.KnownHostsFile, "known-hosts", "", "`FILE` of SSH host keys (default ~/.ssh/known_hosts)")
	flags.StringArrayVar(&f.options.TrustedKeys, "trusted-keys", nil, "accept only commits signed by a PGP or SSH key in `FILE`; repeatable")
	durationFlag(flags, &f.options.Timeout, "fetch-timeout", time.Minute, time.Millisecond, "time limit for fetching one git source")
	f.limits = sandbox.DefaultLimits
	durationFlag(flags, &f.limits.Timeout, "eval-timeout", f.limits.Timeout, time.Millisecond, "time limit for evaluating one directory")
	flags.Var(mebibytes{&f.limits.Memory}, "eval-memory", "memory limit for evaluating one directory")
}

// workspace is the sources of an authoring command, fetched once.
type workspace struct {
	*source.Set
	snapshots []source.Snapshot
	compiler  *compile.Compiler
}

func (f *sourceFlags) with(ctx context.Context, work func(*workspace) error) error {
	set, err := source.Open(f.specs, f.options)
	if err != nil {
		return err
	}
	defer set.Close()
	snapshots, err := set.Fetch(ctx)
	if err != nil {
		return err
	}
	compiler := compile.New(f.limits)
	compiler.Progress = newProgress().show
	return work(&workspace{set, snapshots, compiler})
}

func (w *workspace) fleet(ctx context.Context, options compile.FleetOptions) (*compile.Fleet, error) {
	sources, err := compile.ReadFleet(w.snapshots)
	if err != nil {
		return nil, err
	}
	fleet, err := w.compiler.Fleet(ctx, sources, options)
	if err == nil {
		fmt.Fprint(os.Stderr, fleet.Warnings)
	}
	return fleet, err
}
