package health

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"
)

func (p *prober) probeUDP(ctx context.Context, address netip.AddrPort, c *check) error {
	return withConn(ctx, "udp", address, func(conn net.Conn) error {
		if _, err := io.WriteString(conn, c.Send); err != nil {
			return err
		}
		if c.expect == nil {
			return p.checkSilentUDP(ctx, conn, address.Addr(), c.timeout)
		}
		reply := make([]byte, maxReplySize)
		n, err := conn.Read(reply)
		if err == nil && !c.expect.Match(reply[:n]) {
			return c.mismatch(reply[:n])
		}
		return err
	})
}

// Many services never reply, and neither does a host that is gone. So after half
// of the timeout, the host itself must show a sign of life.
func (p *prober) checkSilentUDP(ctx context.Context, conn net.Conn, host netip.Addr, timeout time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(timeout / 2)) // a failure shows in the read
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	unanswered := p.ping(ctx, host, timeout/2)
	// A late reply or refusal still decides.
	_ = conn.SetReadDeadline(time.Time{})
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
		return err
	}
	switch {
	case unanswered == nil || isLiveNeighbor(host):
		return nil
	case isTimeout(unanswered):
		return errors.New("no reply, and the host answers no ping")
	}
	return fmt.Errorf("no reply, and no ping: %w", unanswered)
}
