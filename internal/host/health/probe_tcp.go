package health

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
)

// maxReplySize bounds what tcp and udp checks read.
const maxReplySize = 16 << 10

func probeTCP(ctx context.Context, address netip.AddrPort, c *check) error {
	return withConn(ctx, "tcp", address, func(conn net.Conn) error {
		if c.Send != "" {
			if _, err := io.WriteString(conn, c.Send); err != nil {
				return err
			}
		}
		if c.expect == nil {
			return nil
		}
		return awaitMatch(io.LimitReader(conn, maxReplySize), c)
	})
}

// awaitMatch matches after every read, because most servers keep the connection
// open after their reply.
func awaitMatch(stream io.Reader, c *check) error {
	var reply []byte
	for {
		reply = slices.Grow(reply, 512)
		n, err := stream.Read(reply[len(reply):cap(reply)])
		reply = reply[:len(reply)+n]
		ended := errors.Is(err, io.EOF)
		switch {
		case (n > 0 || ended) && c.expect.Match(reply):
			return nil
		case err == nil:
		case ended || len(reply) > 0:
			return c.mismatch(reply)
		default:
			return err
		}
	}
}
