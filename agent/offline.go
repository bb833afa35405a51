package agent

import (
	"context"
	"time"

	"github.com/vipsmith/vipsmith/internal/control"
)

// Hold keeps new commits off a host whose agent is not running, as between two
// calls of Once. A length of zero lasts until Resume. It returns what it did.
func Hold(ctx context.Context, stateDir string, length time.Duration, reason string) ([]string, error) {
	return offline(ctx, stateDir, control.Request{Command: control.Hold, For: length, Reason: reason})
}

// Resume ends the holds of a host whose agent is not running, and allows the
// removal that the guard holds. It returns what it did.
func Resume(ctx context.Context, stateDir string) ([]string, error) {
	return offline(ctx, stateDir, control.Request{Command: control.Resume})
}

// Cleanup removes all that an agent which is not running owns on this host, and
// forgets its last good state. It returns what it did.
func Cleanup(ctx context.Context, stateDir string) ([]string, error) {
	return offline(ctx, stateDir, control.Request{Command: control.Cleanup})
}

func offline(ctx context.Context, stateDir string, request control.Request) ([]string, error) {
	a, err := open(Config{StateDir: stateDir}, false)
	if err != nil {
		return nil, err
	}
	defer a.close()
	var reply control.Reply
	err = orders[request.Command](a, ctx, request, &reply)
	return append(reply.Warnings, reply.Messages...), err
}
