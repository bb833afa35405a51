package probe

import (
	"context"
	"net"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// hearAdvert waits for one of a router's adverts, and returns its addresses, or nil.
func hearAdvert(ctx context.Context, l *link, router *render.Router) []byte {
	const headerSize, vridAt = 8, 1
	network, group := "ip4:112", &net.IPAddr{IP: net.IPv4(224, 0, 0, 18)}
	if router.Family == topology.IPv6 {
		network, group.IP = "ip6:112", net.ParseIP("ff02::12")
	}
	conn, err := net.ListenIP(network, nil)
	if err != nil {
		return nil
	}
	defer conn.Close()
	// Unicast adverts come without.
	if router.Family == topology.IPv6 {
		_ = ipv6.NewPacketConn(conn).JoinGroup(l.Interface, group)
	} else {
		_ = ipv4.NewPacketConn(conn).JoinGroup(l.Interface, group)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Duration(router.Interval)+solicitPause)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	for advert := make([]byte, 1<<13); ; {
		n, _, err := conn.ReadFrom(advert)
		if err != nil {
			return nil
		}
		if n >= headerSize && advert[vridAt] == router.VRID {
			return advert[headerSize:n]
		}
	}
}
