package access

import (
	"net"
	"net/netip"
)

// Except resets the connections that reach a TCP listener by some of the host's addresses.
func Except(listener net.Listener, isExcepted func(netip.Addr) bool) net.Listener {
	return exceptListener{listener, isExcepted}
}

type exceptListener struct {
	net.Listener
	isExcepted func(netip.Addr) bool
}

func (l exceptListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		tcp, isTCP := conn.(*net.TCPConn)
		if err != nil || !isTCP {
			return conn, err
		}
		if local, _ := tcp.LocalAddr().(*net.TCPAddr); !l.isExcepted(local.AddrPort().Addr().Unmap()) {
			return conn, nil
		}
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
	}
}
