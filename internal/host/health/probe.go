package health

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// prober makes single probes, and holds what they share.
type prober struct {
	checkDir string
	// roots is nil for the host's certificate authorities.
	roots        *x509.CertPool
	ping4, ping6 pinger
}

func newProber(checkDir string) *prober {
	return &prober{checkDir: checkDir, ping4: pinger{family: icmp4}, ping6: pinger{family: icmp6}}
}

// probe returns nil for a pass. It ends at the check's timeout, or with ctx.
func (p *prober) probe(ctx context.Context, address netip.AddrPort, c *check) error {
	switch {
	case c.invalid != nil:
		return c.invalid
	case c.Type == "none":
		return nil
	case c.Type == "ping":
		return p.ping(ctx, address.Addr(), c.timeout)
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	switch c.Type {
	case "tcp":
		return probeTCP(ctx, address, c)
	case "http", "https":
		return probeHTTP(ctx, address, c, p.roots)
	case "dns":
		return probeDNS(ctx, address, c)
	case "udp":
		return p.probeUDP(ctx, address, c)
	case "exec":
		return probeExec(ctx, address, c, p.checkDir)
	}
	return fmt.Errorf("unknown check type %q", c.Type)
}

func (p *prober) ping(ctx context.Context, host netip.Addr, timeout time.Duration) error {
	if host.Is4() {
		return p.ping4.ping(ctx, host, timeout)
	}
	return p.ping6.ping(ctx, host, timeout)
}

func (p *prober) close() {
	p.ping4.close()
	p.ping6.close()
}

// withConn connects over "tcp" or "udp" and calls talk, whose reads and writes
// time out when ctx ends.
func withConn(ctx context.Context, network string, address netip.AddrPort, talk func(net.Conn) error) error {
	conn, err := dial(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	err = talk(conn)
	if err != nil && ctx.Err() != nil && errors.Is(err, net.ErrClosed) {
		return ctx.Err()
	}
	return err
}

func dial(ctx context.Context, network string, address netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{KeepAlive: -1}
	if network == "udp" {
		return dialer.DialUDP(ctx, network, netip.AddrPort{}, address)
	}
	conn, err := dialer.DialTCP(ctx, network, netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	// Closing with a reset leaves no TIME_WAIT. The probe is as good without it.
	_ = conn.SetLinger(0)
	return conn, nil
}
