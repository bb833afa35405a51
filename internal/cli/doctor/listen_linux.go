package doctor

import (
	"context"
	"errors"
	"io/fs"
	"net"

	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/status/access"
	"github.com/vipsmith/vipsmith/internal/status/control"
)

func (e *exam) checkListen(ctx context.Context) {
	if e.Listen == "" {
		e.add(OK, "no status is served")
		return
	}
	var tokenErr, pairErr error
	if e.StatusTokenFile != "" {
		_, tokenErr = access.ReadTokens(e.StatusTokenFile)
	}
	if e.StatusCertFile != "" && e.StatusKeyFile != "" {
		pairErr = access.CheckKeyPair(e.StatusCertFile, e.StatusKeyFile)
	}
	for _, err := range []error{tokenErr, pairErr} {
		// The check of the files has those that cannot be read.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			e.fail("%v", err)
		}
	}
	if errors.Is(e.agentErr, control.ErrNoAgent) {
		e.checkPort(ctx)
	}
	e.otherwiseOK("the status is for %s", e.Listen)
}

func (e *exam) checkPort(ctx context.Context) {
	const another = "give another --listen"
	switch listener, err := new(net.ListenConfig).Listen(ctx, "tcp", e.Listen); {
	case err == nil:
		_ = listener.Close() // nothing was accepted
	case errors.Is(err, unix.EADDRNOTAVAIL):
		e.warn("this host lacks the address of %s, and the agent serves no status until it has", e.Listen).fix(another)
	case e.Listen == agent.DefaultListen:
		e.warn("the agent will serve no status: %v", err).fix(another)
	default:
		e.fail("the agent cannot serve its status: %v", err).fix(another)
	}
}
