package firewall

import (
	"context"
	"errors"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

const (
	// The library waits for a reply to each message, even when the kernel has
	// refused the whole transaction with one.
	callTimeout = 30 * time.Second
	// A transaction is one datagram. This is room for 500,000 entries.
	socketBuffer = 16 << 20
)

// withConnection calls use with a socket of its own, which fails once ctx ends.
func withConnection(ctx context.Context, use func(*nftables.Conn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		context.AfterFunc(ctx, func() { socket.Close() })
		return errors.Join(socket.SetWriteBuffer(socketBuffer), socket.SetReadBuffer(socketBuffer))
	}))
	if err != nil {
		return err
	}
	if err := use(conn); err != nil {
		return errors.Join(ctx.Err(), err)
	}
	return nil
}
