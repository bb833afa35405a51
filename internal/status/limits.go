package status

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxConnections leaves VRRP, the checks and the control socket their descriptors, even under a limit of 512.
	maxConnections = 64
	// maxUnsent bounds the answers that clients have yet to read, but for the newest.
	maxUnsent = 32 << 20
)

// connections makes room for each new one, so that idle clients can neither use up
// the descriptors nor lock others out. The one that has been idle longest goes first.
type connections struct {
	mutex      sync.Mutex
	idle, busy []net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	isIt := func(other net.Conn) bool { return other == conn }
	c.idle, c.busy = slices.DeleteFunc(c.idle, isIt), slices.DeleteFunc(c.busy, isIt)
	if state == http.StateNew && len(c.idle)+len(c.busy) >= maxConnections {
		oldest := &c.idle
		if len(c.idle) == 0 {
			oldest = &c.busy
		}
		closeAtOnce((*oldest)[0])
		*oldest = (*oldest)[1:]
	}
	switch state {
	case http.StateActive:
		c.busy = append(c.busy, conn)
	case http.StateNew, http.StateIdle:
		c.idle = append(c.idle, conn)
	}
}

// TLS would wait to say goodbye.
func closeAtOnce(conn net.Conn) {
	if secure, is := conn.(*tls.Conn); is {
		conn = secure.NetConn()
	}
	_ = conn.Close()
}

// An outbox holds large answers while they are sent. A client that does not read
// then holds only its bytes, and loses them when others need the room.
type outbox struct {
	mutex  sync.Mutex
	unsent []*answer
}

type answer struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (a *answer) Write(part []byte) (int, error) { return a.body.Write(part) }

// serve makes one answer at a time, since that takes several times its size.
func (o *outbox) serve(handler http.Handler) http.HandlerFunc {
	turn := make(chan struct{}, 1)
	return func(w http.ResponseWriter, r *http.Request) {
		a := &answer{ResponseWriter: w}
		select {
		case <-r.Context().Done():
			return
		case turn <- struct{}{}:
		}
		func() {
			defer func() { <-turn }()
			handler.ServeHTTP(a, r)
		}()
		o.add(a)
		defer o.remove(a)
		_, _ = w.Write(a.body.Bytes()) // the client has gone
	}
}

func (o *outbox) add(newest *answer) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	size := 0
	for _, a := range slices.Backward(o.unsent) {
		if size += a.body.Cap(); size > maxUnsent {
			_ = http.NewResponseController(a.ResponseWriter).SetWriteDeadline(time.Now())
		}
	}
	o.unsent = append(o.unsent, newest)
}

func (o *outbox) remove(sent *answer) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.unsent = slices.DeleteFunc(o.unsent, func(a *answer) bool { return a == sent })
}
