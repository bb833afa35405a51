package health

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
)

func probeUDP(ctx context.Context, address netip.AddrPort, c *check) error {
	return converse(ctx, "udp", address, func(conn net.Conn) error {
		if _, err := io.WriteString(conn, c.Send); err != nil {
			return err
		}
		if c.expect == nil {
			// Many services never reply, so only a refusal counts against them.
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
				return err
			}
			return nil
		}
		reply := make([]byte, longestReply)
		n, err := conn.Read(reply)
		if err == nil && !c.expect.Match(reply[:n]) {
			return c.mismatch(reply[:n])
		}
		return err
	})
}
