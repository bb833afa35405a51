package gittest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// ServerOptions may be left zero, for an open server on loopback.
type ServerOptions struct {
	// Listener is a TCP listener on a specific address, in any network
	// namespace. The server closes it.
	Listener net.Listener
	// Token is the password that HTTP and HTTPS clients must send.
	Token string
}

// A Server serves one repository. The files that a client does not need are empty strings.
type Server struct {
	URL            string
	TokenFile      string
	CAFile         string
	SSHKeyFile     string
	KnownHostsFile string

	listener net.Listener
	workers  sync.WaitGroup
	accepted atomic.Int64

	mutex       sync.Mutex
	fault       Fault
	connections map[net.Conn]bool
}

func newServer(t testing.TB, listener net.Listener) *Server {
	t.Helper()
	if listener == nil {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
	}
	s := &Server{listener: listener, fault: Healthy, connections: map[net.Conn]bool{}}
	t.Cleanup(func() {
		_ = listener.Close()
		s.SetFault(Down)
		s.workers.Wait()
	})
	return s
}

// SetFault changes how the server behaves. A change ends the open connections,
// so that no client goes on waiting for a fault that has passed.
func (s *Server) SetFault(fault Fault) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	if fault == s.fault {
		return
	}
	s.fault = fault
	for connection := range s.connections {
		_ = connection.Close()
	}
}

// Connections counts those accepted so far, whatever became of them. A fetch makes one.
func (s *Server) Connections() int { return int(s.accepted.Load()) }

// serve hands each connection to a protocol, which returns when it is done with it.
func (s *Server) serve(protocol func(net.Conn, Fault)) {
	s.workers.Go(func() {
		for {
			connection, err := s.listener.Accept()
			if err != nil {
				return
			}
			fault := s.admit(connection)
			s.workers.Go(func() {
				defer s.dismiss(connection)
				switch fault {
				case Down:
					resetOnClose(connection)
				case Hang:
					_, _ = io.Copy(io.Discard, connection)
				default:
					protocol(connection, fault)
				}
			})
		}
	})
}

func (s *Server) admit(connection net.Conn) Fault {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	s.accepted.Add(1)
	s.connections[connection] = true
	return s.fault
}

func (s *Server) dismiss(connection net.Conn) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	delete(s.connections, connection)
	_ = connection.Close()
}

func resetOnClose(connection net.Conn) {
	if tcp, ok := connection.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
}
