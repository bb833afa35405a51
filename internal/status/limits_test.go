package status

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

type largeAgent struct {
	Agent
	status *Status
}

func (a largeAgent) Status() *Status { return a.status }
func (largeAgent) Alive() error      { return nil }
func (largeAgent) Ready() error      { return nil }

func startServer(t *testing.T, status *Status) *httptest.Server {
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(largeAgent{status: status}, MetricOptions{ApplyTime: NewApplyTime()})
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

func dial(t *testing.T, server *httptest.Server) net.Conn {
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	return conn
}

// ask returns an answer whose body is yet to be read.
func ask(t *testing.T, server *httptest.Server, path string) io.Reader {
	conn := dial(t, server)
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: gw\r\n\r\n", path)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %v, %v", path, response, err)
	}
	t.Cleanup(func() { response.Body.Close() })
	return response.Body
}

func TestIdleClientsGiveWayToNewOnes(t *testing.T) {
	server := startServer(t, &Status{})
	var idle []net.Conn
	for range 3 * maxConnections {
		idle = append(idle, dial(t, server))
	}
	ask(t, server, "/healthz")
	for i, conn := range idle[:2*maxConnections] {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Fatalf("idle connection %d is still open: %v", i, err)
		}
	}
}

func TestClientsThatDoNotReadHoldBoundedMemory(t *testing.T) {
	const size, clients = maxUnsent / 2, 8
	server := startServer(t, &Status{Build: strings.Repeat("x", size)})
	var bodies []io.Reader
	for range clients {
		bodies = append(bodies, ask(t, server, "/status"))
	}
	var whole []int
	for i, body := range bodies {
		if _, err := io.Copy(io.Discard, body); err == nil {
			whole = append(whole, i)
		}
	}
	if !slices.Contains(whole, clients-1) || len(whole) > 1+maxUnsent/size {
		t.Errorf("the answers to clients %v were kept", whole)
	}
}
