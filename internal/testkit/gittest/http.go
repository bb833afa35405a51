package gittest

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"os/exec"
)

const repositoryPath = "/topology.git"

// StartHTTP serves the repository with "git http-backend".
func (r *Repository) StartHTTP(options ServerOptions) *Server {
	r.t.Helper()
	s := newServer(r.t, options.Listener)
	r.serveBackend(s, "http", options.Token, func(connection net.Conn) net.Conn { return connection })
	return s
}

// StartHTTPS is StartHTTP with a certificate that only the server's CAFile vouches for.
func (r *Repository) StartHTTPS(options ServerOptions) *Server {
	r.t.Helper()
	s := newServer(r.t, options.Listener)
	certFile, keyFile := SelfSigned(r.t, s.listener.Addr().(*net.TCPAddr).IP)
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	must(r.t, err)
	s.CAFile = certFile
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	r.serveBackend(s, "https", options.Token, func(connection net.Conn) net.Conn { return tls.Server(connection, config) })
	return s
}

func (r *Repository) serveBackend(s *Server, scheme, token string, secure func(net.Conn) net.Conn) {
	r.t.Helper()
	git, err := exec.LookPath("git")
	must(r.t, err)
	s.URL = scheme + "://" + s.listener.Addr().String() + repositoryPath
	if token != "" {
		s.TokenFile = TempFile(r.t, token+"\n")
	}
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: repositoryPath, Dir: r.Dir,
		Env:    append(environment(), "GIT_PROJECT_ROOT="+r.Dir, "GIT_HTTP_EXPORT_ALL=1"),
		Logger: quiet, Stderr: io.Discard,
	}
	s.serve(func(connection net.Conn, fault Fault) {
		serveConnection(secure(connection), httpHandler{backend, token, fault})
	})
}

// Clients that hang up or distrust the certificate are what the tests are about.
var quiet = log.New(io.Discard, "", 0)

func serveConnection(connection net.Conn, handler http.Handler) {
	closed := make(chan struct{})
	server := &http.Server{Handler: handler, ErrorLog: quiet, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(closed)
		}
	}}
	_ = server.Serve(&oneConnection{connection: connection})
	<-closed
}

// oneConnection is a listener that ends after its first Accept.
type oneConnection struct {
	connection net.Conn
	accepted   bool
}

func (l *oneConnection) Addr() net.Addr { return l.connection.LocalAddr() }
func (l *oneConnection) Close() error   { return nil }

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.connection, nil
}

type httpHandler struct {
	backend http.Handler
	token   string
	fault   Fault
}

func (h httpHandler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, password, _ := request.BasicAuth()
	switch {
	case h.fault == Overloaded:
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
	case h.fault == Unauthorized || (h.token != "" && password != h.token):
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "unauthorized", http.StatusUnauthorized)
	case h.fault.cutsPack():
		cutter := &packCutter{output: w}
		h.backend.ServeHTTP(bodyFilter{w, cutter}, request)
		if cutter.cut && h.fault == StalledPack {
			_ = http.NewResponseController(w).Flush()
			<-request.Context().Done()
		}
	default:
		h.backend.ServeHTTP(w, request)
	}
}

type bodyFilter struct {
	http.ResponseWriter
	body io.Writer
}

func (f bodyFilter) Write(data []byte) (int, error) { return f.body.Write(data) }
