package health

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

type icmpFamily struct {
	rawNetwork, datagramNetwork string
	request, reply              icmp.Type
}

var (
	icmp4 = icmpFamily{"ip4:1", "udp4", ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply}
	icmp6 = icmpFamily{"ip6:58", "udp6", ipv6.ICMPTypeEchoRequest, ipv6.ICMPTypeEchoReply}
)

// echo identifies a request. Its random payload does that, because a datagram
// socket rewrites the identifier, and the sequence number has only 16 bits.
type echo struct {
	peer    netip.Addr
	payload string
}

// pinger sends the pings of one family through one socket, opened on first use.
type pinger struct {
	family    icmpFamily
	receiving sync.WaitGroup

	mu       sync.Mutex
	conn     net.PacketConn
	pending  map[echo]chan struct{}
	sequence uint16
	closed   bool
}

func (p *pinger) ping(ctx context.Context, address netip.Addr, timeout time.Duration) error {
	sent, replied := echo{address.WithZone(""), rand.Text()}, make(chan struct{})
	conn, sequence, err := p.register(sent, replied)
	if err != nil {
		return err
	}
	defer p.take(sent)

	message := icmp.Message{Type: p.family.request, Body: &icmp.Echo{ID: os.Getpid(), Seq: int(sequence), Data: []byte(sent.payload)}}
	packet, err := message.Marshal(nil)
	if err != nil {
		return err
	}
	var peer net.Addr = &net.UDPAddr{IP: address.AsSlice(), Zone: address.Zone()}
	if _, raw := conn.(*net.IPConn); raw {
		peer = &net.IPAddr{IP: address.AsSlice(), Zone: address.Zone()}
	}
	if _, err := conn.WriteTo(packet, peer); err != nil {
		return err
	}
	// The timeout starts here: a wait for the shared socket is not the backend's fault.
	select {
	case <-replied:
		return nil
	case <-time.After(timeout):
		return context.DeadlineExceeded
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *pinger) register(sent echo, replied chan struct{}) (net.PacketConn, uint16, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, 0, net.ErrClosed
	}
	if p.conn == nil {
		conn, err := p.family.listen()
		if err != nil {
			return nil, 0, err
		}
		growBuffers(conn)
		p.conn, p.pending = conn, map[echo]chan struct{}{}
		p.receiving.Go(func() { p.receive(conn) })
	}
	p.pending[sent] = replied
	p.sequence++
	return p.conn, p.sequence, nil
}

// take forgets a request, and returns its channel if it was still pending.
func (p *pinger) take(sent echo) chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	replied := p.pending[sent]
	delete(p.pending, sent)
	return replied
}

func (p *pinger) receive(conn net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		message, err := icmp.ParseMessage(p.family.reply.Protocol(), packet[:n])
		if err != nil || message.Type != p.family.reply {
			continue
		}
		if body, ok := message.Body.(*icmp.Echo); ok {
			if replied := p.take(echo{senderOf(from), string(body.Data)}); replied != nil {
				close(replied)
			}
		}
	}
}

func (p *pinger) close() {
	p.mu.Lock()
	p.closed = true
	if p.conn != nil {
		p.conn.Close()
	}
	p.mu.Unlock()
	p.receiving.Wait()
}

// listen prefers a datagram socket, which sees only its own replies.
func (f icmpFamily) listen() (net.PacketConn, error) {
	if conn, err := icmp.ListenPacket(f.datagramNetwork, ""); err == nil {
		if conn4 := conn.IPv4PacketConn(); conn4 != nil {
			return conn4.PacketConn, nil
		}
		return conn.IPv6PacketConn().PacketConn, nil
	}
	conn, err := net.ListenPacket(f.rawNetwork, "")
	if errors.Is(err, os.ErrPermission) {
		return nil, fmt.Errorf("ping needs CAP_NET_RAW, or a group in net.ipv4.ping_group_range: %w", os.ErrPermission)
	}
	return conn, err
}

func senderOf(from net.Addr) netip.Addr {
	var ip net.IP
	switch from := from.(type) {
	case *net.IPAddr:
		ip = from.IP
	case *net.UDPAddr:
		ip = from.IP
	}
	sender, _ := netip.AddrFromSlice(ip)
	return sender.Unmap()
}
