package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/source"
)

// moveTo puts a revision in the first source's place, and returns its hash. It
// takes an unknown hash on trust, since that may be another source's.
func (w *workspace) moveTo(ctx context.Context, revision string) (string, error) {
	if revision == "" {
		return "", nil
	}
	snapshot, err := w.Base(ctx, revision)
	switch {
	case err == nil:
		w.snapshots[0] = snapshot
		return snapshot.Commit, nil
	case !model.IsHash(revision):
		return "", fmt.Errorf("--wait: %w", err)
	case len(w.snapshots) == 1:
		warn("%s does not have commit %s, so a gateway that it adds is not asked", w.snapshots[0].Name, revision)
	}
	return strings.ToLower(revision), nil
}

func (w *workspace) roster(ctx context.Context, snapshots ...source.Snapshot) (*compile.Roster, error) {
	sources, err := compile.ReadFleet(snapshots)
	if err != nil {
		return nil, err
	}
	return w.compiler.Roster(ctx, sources)
}

// maxStepsBack bounds the search for a valid commit.
const maxStepsBack = 20

// rosterOf finds the gateways even in an invalid topology, which is when the
// fleet most needs a look. A roster that comes with an error may lack some.
func rosterOf(ctx context.Context, w *workspace) (*compile.Roster, error) {
	partial, failure := w.roster(ctx, w.snapshots...)
	if _, invalid := errors.AsType[*compile.InvalidError](failure); !invalid {
		return partial, failure
	}
	for step := range maxStepsBack {
		snapshot, err := w.Base(ctx, fmt.Sprint(cmp.Or(w.snapshots[0].Commit, "HEAD"), "~", step))
		if err != nil {
			break
		}
		if roster, err := w.roster(ctx, snapshot); err == nil {
			warn(`the topology is invalid (see "vipsmith check"), so these are the gateways of commit %s`, model.Commit{Commit: snapshot.Commit}.Short())
			return roster, nil
		}
	}
	if partial == nil || len(partial.Gateways) == 0 {
		return nil, failure
	}
	warn(`the topology is invalid (see "vipsmith check"), so some gateways may be missing`)
	return partial, failure
}
