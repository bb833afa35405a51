package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
)

// Listen opens a TCP listener inside the host, until the test ends.
func (h *Host) Listen(network, address string) (listener net.Listener) {
	h.t.Helper()
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	must(h.t, h.Do(func() (err error) {
		listener, err = config.Listen(h.t.Context(), network, address)
		return err
	}))
	h.t.Cleanup(func() { listener.Close() })
	return listener
}

// ListenPacket opens a datagram socket inside the host, until the test ends.
func (h *Host) ListenPacket(network, address string) (conn net.PacketConn) {
	h.t.Helper()
	must(h.t, h.Do(func() (err error) {
		conn, err = net.ListenPacket(network, address)
		return err
	}))
	h.t.Cleanup(func() { conn.Close() })
	return conn
}

// Backend is a server that answers with its host's name.
type Backend struct {
	name       string
	socket     io.Closer
	cancel     context.CancelFunc
	lastClient atomic.Value
}

// Serve starts a Backend that answers each line ("tcp"), datagram ("udp") or
// request ("http"). An address such as ":80" serves both families. For direct
// routing or a tunnel, give "udp" the VIP, so that it is the replies' source.
func (h *Host) Serve(network, address string) *Backend {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	backend := &Backend{name: h.Name, cancel: cancel}
	switch network {
	case "udp":
		conn := h.ListenPacket(network, address)
		backend.socket = conn
		go backend.answerDatagrams(conn)
	case "http":
		listener := h.Listen("tcp", address)
		server := &http.Server{Handler: http.HandlerFunc(backend.answerRequest)}
		backend.socket = listener
		context.AfterFunc(ctx, func() { server.Close() })
		go server.Serve(listener) //nolint:errcheck // it only reports being stopped
	default:
		listener := h.Listen(network, address)
		backend.socket = listener
		go backend.accept(ctx, listener)
	}
	h.t.Cleanup(backend.Stop)
	return backend
}

// Stop frees the backend's port and closes its connections.
func (b *Backend) Stop() {
	b.socket.Close()
	b.cancel()
}

// LastClient is the source address of the latest question, as it arrived.
func (b *Backend) LastClient() netip.Addr {
	client, _ := b.lastClient.Load().(netip.Addr)
	return client
}

func (b *Backend) answer(client string) []byte {
	b.lastClient.Store(netip.MustParseAddrPort(client).Addr())
	return fmt.Appendln(nil, b.name)
}

func (b *Backend) accept(ctx context.Context, listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go b.answerLines(ctx, conn)
	}
}

func (b *Backend) answerLines(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if _, err := conn.Write(b.answer(conn.RemoteAddr().String())); err != nil {
			return
		}
	}
}

func (b *Backend) answerDatagrams(conn net.PacketConn) {
	for question := make([]byte, 64); ; {
		_, client, err := conn.ReadFrom(question)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(b.answer(client.String()), client) // the client notices a lost reply
	}
}

func (b *Backend) answerRequest(w http.ResponseWriter, request *http.Request) {
	_, _ = w.Write(b.answer(request.RemoteAddr)) // the client notices a lost reply
}
