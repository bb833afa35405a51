package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
)

func (a *agent) serveStatus(ctx context.Context, background *sync.WaitGroup) error {
	if a.config.Listen == "" {
		return nil
	}
	listen := func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, "tcp", a.config.Listen) }
	listener, err := listen()
	switch {
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		// It may be a VIP, or on an interface that is still coming up.
		a.log.Warn("serving no status or metrics until this host has the address", "address", a.config.Listen)
	case err != nil && a.config.Listen == DefaultListen:
		a.log.Warn("serving no status or metrics: give another --listen", "error", err)
		return nil
	case err != nil:
		return fmt.Errorf("%w: give another --listen", err)
	}
	server := status.NewServer(observer{a}, status.MetricOptions{Destinations: a.config.DestinationMetrics, ApplyTime: a.applyTime})
	context.AfterFunc(ctx, func() { _ = server.Close() })
	background.Go(func() {
		for ; err != nil; listener, err = listen() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
		}
		a.log.Info("serving status and metrics", "address", listener.Addr().String())
		_ = server.Serve(listener) // it ends only by Close
	})
	return nil
}
