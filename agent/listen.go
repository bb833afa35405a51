package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/status/access"
	"github.com/vipsmith/vipsmith/internal/status/page"
)

func (a *agent) serveStatus(ctx context.Context) error {
	if a.config.Listen == "" {
		return nil
	}
	listen := func() (net.Listener, error) { return new(net.ListenConfig).Listen(ctx, "tcp", a.config.Listen) }
	listener, err := listen()
	switch {
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		// It may be on an interface that is still coming up.
		a.log.Warn("serving no status or metrics until this host has the address", "address", a.config.Listen)
	case err != nil && a.config.Listen == DefaultListen:
		a.log.Warn("serving no status or metrics: give another --listen", "error", err)
		return nil
	case err != nil && a.snapshot().Plan == nil:
		return fmt.Errorf("%w: give another --listen", err)
	case err != nil:
		a.log.Error("serving no status or metrics until it can listen: give another --listen", "error", err)
	}
	a.checkAccess()
	server := a.statusServer()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	a.background.Go(func() {
		for pause(ctx, a.config.Resync) {
			a.checkAccess()
		}
	})
	a.background.Go(func() {
		for ; err != nil; listener, err = listen() {
			if !pause(ctx, time.Second) {
				return
			}
		}
		a.log.Info("serving status and metrics", "address", listener.Addr().String(), "tls", a.config.StatusCertFile != "", "token", a.config.StatusTokenFile != "")
		listener = access.Except(listener, a.isVIP)
		if a.config.StatusCertFile != "" {
			listener = tls.NewListener(listener, access.ServerTLS(a.config.StatusCertFile, a.config.StatusKeyFile))
		}
		_ = server.Serve(listener) // it ends only by Close
	})
	return nil
}

func (a *agent) isVIP(ip netip.Addr) bool {
	vips := a.observer.vips.Load()
	return vips != nil && (*vips)[ip]
}

func (a *agent) statusServer() *http.Server {
	o := &a.observer
	server := status.NewServer(o, status.MetricOptions{Destinations: a.config.DestinationMetrics, ApplyTime: o.applyTime})
	routes, statusPage := http.NewServeMux(), page.Handler(o)
	routes.Handle("/", server.Handler)
	routes.Handle("GET /{$}", statusPage)
	routes.Handle("GET /page/", statusPage)
	if server.Handler = routes; a.config.StatusTokenFile != "" {
		// A kubelet or a balancer has no token, and learns no more than yes or no.
		strangers := status.BareProbeRoutes(o.Alive, o.Ready)
		strangers.HandleFunc("/", access.Challenge)
		server.Handler = access.RequireToken(a.config.StatusTokenFile, routes, strangers)
	}
	// Anyone who can connect can fail a handshake.
	server.ErrorLog = slog.NewLogLogger(a.log.Handler(), slog.LevelDebug)
	return server
}

// checkAccess only warns, because a fault in these files must not cost the host its VIPs.
func (a *agent) checkAccess() {
	var problems []string
	if c := a.config; c.Listen != "" && c.StatusTokenFile != "" {
		if _, err := access.ReadTokens(c.StatusTokenFile); err != nil {
			problems = append(problems, err.Error())
		}
	}
	if c := a.config; c.Listen != "" && c.StatusCertFile != "" {
		if err := access.CheckKeyPair(c.StatusCertFile, c.StatusKeyFile); err != nil {
			problems = append(problems, err.Error())
		}
	}
	for _, problem := range model.Without(problems, *cmp.Or(a.observer.access.Swap(&problems), new([]string))) {
		a.log.Error("the status server may refuse its clients", "error", problem)
	}
}
