//go:build !linux

package health

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os/exec"
	"sync"
	"time"
)

// The agent runs only on Linux. These let the other commands build elsewhere.

func descriptorLimit() int { return 1024 }

func growBuffers(net.PacketConn) {}

func connectAll(batch []attempt, report func(attempt, error)) {
	var probes sync.WaitGroup
	for _, a := range batch {
		probes.Go(func() {
			a.started = time.Now()
			report(a, new(prober).probe(a.ctx, a.target.address, a.target.check))
		})
	}
	probes.Wait()
}

func runAndKill(context.Context, *exec.Cmd) error {
	return errors.New("exec checks need Linux")
}

func isLiveNeighbor(host netip.Addr) bool { return host.IsLoopback() }

var errNoTrackers = errors.New("trackers need Linux")

type processFinder struct{ name string }

func (*processFinder) probe() error { return errNoTrackers }

type systemdClient struct{}

func (*systemdClient) probe(context.Context, string) error { return errNoTrackers }

func (*systemdClient) close() {}

func probeInterface(string) error { return errNoTrackers }
