package kernel

import (
	"context"
	"errors"
	"time"
)

// longestWait is far beyond the time that the largest table takes to load.
const longestWait = 5 * time.Minute

var errStuck = errors.New("an earlier netlink call has not returned: look for a hung task in the kernel's log")

// turn is a mutex whose waiters can give up. The kernel does its work inside
// the system call that sends a request, where no deadline can interrupt it.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(longestWait):
		return errStuck
	}
}

func (t turn) release() { <-t }

// during runs f while no one else has the turn.
func (t turn) during(ctx context.Context, f func() error) error {
	if err := t.take(ctx); err != nil {
		return err
	}
	defer t.release()
	return f()
}
