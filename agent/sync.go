package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/control"
	"github.com/vipsmith/vipsmith/internal/state"
)

// sync polls at once. It succeeds if the host then holds the newest commit or,
// if one is named, that commit or a descendant.
func (a *agent) sync(ctx context.Context, commit string, reply *control.Reply) error {
	judge := func(context.Context) error { return a.judgeSync(commit, reply) }
	// A commit that is already applied needs no git.
	if commit != "" && a.inLoop(ctx, judge) == nil {
		return nil
	}
	if err := a.poller.now(ctx); err != nil {
		return err
	}
	return a.inLoop(ctx, judge)
}

func (a *agent) judgeSync(commit string, reply *control.Reply) error {
	*reply = control.Reply{}
	current, attempt := a.applied.Current(), a.report.LastAttempt
	switch {
	case commit != "" && a.hasApplied(commit):
	case attempt == nil:
		reply.Waiting = true
		return errors.New("the first poll has not finished")
	case attempt.Error != "":
		reply.Waiting = attempt.Transient
		return errors.New(attempt.Error)
	case commit != "" && !a.candidate.contains(commit):
		reply.Waiting = true
		return fmt.Errorf("the sources do not have commit %s; the newest is %s", commit, a.candidate.revision.Name())
	case a.report.Rejected != nil:
		rejected := a.report.Rejected
		return fmt.Errorf("%s is rejected:\n%s", a.candidate.revision.Name(), strings.TrimSpace(cmp.Or(rejected.Diagnostics.String(), rejected.Reason)))
	case a.report.Held != nil:
		return fmt.Errorf("%s is held: %s", a.candidate.revision.Name(), a.report.Held.Reason)
	}
	if err := a.failure(); err != nil {
		return err
	}
	reply.Sayf("%s", strings.TrimSpace("applied "+cmp.Or(current.Commit, current.Name())+" "+current.Subject))
	return nil
}

func (a *agent) hasApplied(commit string) bool {
	current := a.applied.Current()
	if current == nil {
		return false
	}
	return names(current, commit) || (a.candidate != nil && a.candidate.revision.Same(current) && a.candidate.contains(commit))
}

func names(revision *state.Revision, commit string) bool {
	return slices.ContainsFunc(revision.Commits, func(hash string) bool { return strings.HasPrefix(hash, strings.ToLower(commit)) })
}

func (c *candidate) contains(commit string) bool {
	if names(&c.revision, commit) {
		return true
	}
	for _, snapshot := range c.snapshots {
		if contains, _ := snapshot.Contains(commit); contains {
			return true
		}
	}
	return false
}
