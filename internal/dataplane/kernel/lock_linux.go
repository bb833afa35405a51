package kernel

import (
	"context"
	"errors"
	"time"
)

// lockTimeout is far beyond the time that the largest table takes to load.
const lockTimeout = 5 * time.Minute

var errStuck = errors.New("an earlier netlink call has not returned: look for a hung task in the kernel's log")

// lock is a mutex whose waiters can give up. The kernel does its work inside
// the system call that sends a request, where no deadline can interrupt it.
type lock chan struct{}

// do runs f with the lock held.
func (l lock) do(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
		return f()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(lockTimeout):
		return errStuck
	}
}
