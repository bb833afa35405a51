package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/vipsmith/vipsmith/internal/access"
	"github.com/vipsmith/vipsmith/internal/page"
	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/render"
)

func (a *agent) serveStatus(ctx context.Context, background *sync.WaitGroup) error {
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
	case err != nil && a.plan == nil:
		return fmt.Errorf("%w: give another --listen", err)
	case err != nil:
		a.log.Error("serving no status or metrics until it can listen: give another --listen", "error", err)
	}
	a.checkAccess()
	server := a.statusServer()
	context.AfterFunc(ctx, func() { _ = server.Close() })
	background.Go(func() {
		for ; err != nil; listener, err = listen() {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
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

// hideStatusOnVIPs comes before the host holds a plan's VIPs.
func (a *agent) hideStatusOnVIPs(ctx context.Context, plan *render.HostPlan) {
	if a.config.Listen != "" {
		a.vips.Store(new(a.dataplane.AllVIPs(ctx, plan)))
		a.checkAccess()
	}
}

func (a *agent) isVIP(ip netip.Addr) bool {
	vips := a.vips.Load()
	return vips != nil && (*vips)[ip]
}

func (a *agent) statusServer() *http.Server {
	o := observer{a}
	server := status.NewServer(o, status.MetricOptions{Destinations: a.config.DestinationMetrics, ApplyTime: a.applyTime})
	routes, statusPage := http.NewServeMux(), page.Handler(o)
	routes.Handle("/", server.Handler)
	routes.Handle("GET /{$}", statusPage)
	routes.Handle("GET /page/", statusPage)
	routes.Handle("GET /summary", status.SummaryHandler(o, o.rollout))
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
	if address, err := netip.ParseAddrPort(a.config.Listen); err == nil && a.isVIP(address.Addr()) {
		problems = append(problems, fmt.Sprintf("--listen %s is a VIP, where the status never answers: give the gateway's own address", address))
	}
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
	logNews(&a.notices.access, problems, func(line string) { a.log.Error("the status server may refuse its clients", "error", line) })
}
