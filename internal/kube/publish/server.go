package publish

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/vipsmith/vipsmith/internal/status"
)

// serve answers probes and scrapes until the context ends.
func (p *publisher) serve(ctx context.Context) error {
	if p.config.Listen == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.config.Listen)
	if err != nil {
		return fmt.Errorf("%w: give another --listen, or off", err)
	}
	mux := status.ProbeRoutes(p.alive, p.ready)
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics.registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	p.running.Go(func() { _ = server.Serve(listener) }) // it ends only by Close
	p.log.Info("serving health and metrics", "address", listener.Addr().String())
	return nil
}

func (p *publisher) alive() error {
	if stuck := p.poller.Stuck(); stuck > 0 {
		return fmt.Errorf("a poll has been stuck for %s: restart the publisher", stuck.Round(time.Second))
	}
	return nil
}

// ready holds for a standby too, and whatever one cluster does, so that neither stalls a rollout.
func (p *publisher) ready() error {
	current := p.plan.Load()
	if current == nil {
		return errors.New("the sources have given no valid commit yet: see the log")
	}
	_, err := current.choose(p.config.Cluster)
	return err
}
