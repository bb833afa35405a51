//go:build kernel

package kernel_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/internal/testkit/tablegen"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

func TestNATBalancesByWeight(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addBackend(1)
	s.addBackend(2)
	for _, protocol := range []topology.Protocol{topology.TCP, topology.UDP} {
		for _, balanced := range []render.VirtualService{
			service(protocol, web4, nat("10.1.0.1:8080"), weighted(3, nat("10.1.0.2:8080"))),
			service(protocol, web6, nat("[fd00::1]:8080"), weighted(3, nat("[fd00::2]:8080"))),
		} {
			balanced.Scheduler = "wrr"
			s.converge(balanced)
			got := map[string]int{}
			for range 8 { // held open, so that no two share a source port
				name, _ := lab.AskOn(s.client.Dial(string(protocol), balanced.Frontend.Address.String()))
				got[name]++
			}
			if !maps.Equal(got, map[string]int{"b1": 2, "b2": 6}) {
				t.Errorf("%s: answers %v", balanced.Frontend, got)
			}
		}
	}
}

func TestEverySchedulerTakesEveryFlagAndCarriesTraffic(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addBackend(1)
	var table render.Table
	for _, scheduler := range tablegen.Schedulers() {
		for flags := range uint8(8) {
			entry := service(topology.TCP, fmt.Sprintf("%s:%d", vip4, 1000+len(table)), nat("10.1.0.1:8080"))
			entry.Scheduler, entry.Flags = scheduler, flags
			table = append(table, entry)
		}
	}
	s.converge(table...)
	s.expectIPVSAdmAgrees(table)
	for _, entry := range table {
		s.expectAnswer("tcp", entry.Frontend.Address.String(), "b1")
	}
}

func TestMarkedServicesCarryAnyPort(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "nft")
	s := newSite(t)
	s.addBackend(1)
	s.Run("nft", "add table inet t { chain c { type filter hook prerouting priority 0; iifname eth0 th dport { 80, 8080 } mark set 7; }; }")
	s.converge(marked(7, topology.IPv4, nat("10.1.0.1:8080")), marked(7, topology.IPv6, nat("[fd00::1]:0")))
	for _, network := range []string{"tcp", "udp"} {
		s.expectAnswer(network, web4, "b1")
		s.expectAnswer(network, net.JoinHostPort(vip6, "8080"), "b1")
	}
}

func TestSCTPIsCarried(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	backend := s.addBackend(1)
	for _, pair := range [][2]string{{web4, "10.1.0.1:9"}, {web6, "[fd00::1]:9"}} {
		s.converge(service(topology.SCTP, pair[0], nat(pair[1])))
		listener, err := net.FileListener(sctpSocket(t, backend, pair[1], func(fd int, address unix.Sockaddr) error {
			return errors.Join(unix.Bind(fd, address), unix.Listen(fd, 1))
		}))
		must(t, err)
		sctpSocket(t, s.client, pair[0], func(fd int, address unix.Sockaddr) error {
			if err := unix.Connect(fd, address); !errors.Is(err, unix.EINPROGRESS) {
				return err
			}
			return nil
		})
		must(t, listener.(*net.TCPListener).SetDeadline(time.Now().Add(30*time.Second)))
		association, err := listener.Accept()
		must(t, err)
		must(t, errors.Join(association.Close(), listener.Close()))
	}
}

func sctpSocket(t *testing.T, host *lab.Host, address string, use func(fd int, address unix.Sockaddr) error) (file *os.File) {
	t.Helper()
	at := netip.MustParseAddrPort(address)
	family, raw := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, raw = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	must(t, host.Do(func() error {
		fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_SCTP)
		if err != nil {
			return err
		}
		file = os.NewFile(uintptr(fd), "sctp")
		t.Cleanup(func() { file.Close() })
		return use(fd, raw)
	}))
	return file
}

// addNeighbor makes a backend on the client's segment, which answers it directly.
func (s site) addNeighbor() *lab.Host {
	host := s.front.NewHost("neighbor", "192.0.2.20/24", "2001:db8::20/64")
	host.AcceptDirect(vip4, vip6)
	host.Serve("tcp", ":80")
	host.Serve("udp", web4)
	host.Serve("udp", web6)
	return host
}

func TestDirectRoutingAndIPIPInEveryFamily(t *testing.T) {
	t.Parallel()
	const at4, at6 = "192.0.2.20:80", "[2001:db8::20]:80"
	s := newSite(t)
	s.SetSysctl("net/ipv4/ip_forward", "0") // only NAT needs it
	s.SetSysctl("net/ipv6/conf/all/forwarding", "0")
	s.addNeighbor().AcceptIPIP()
	for _, test := range []struct {
		frontend    string
		destination render.Destination
	}{
		{web4, direct(at4)}, {web6, direct(at6)}, {web4, ipip(at4)}, {web6, ipip(at6)}, {web4, ipip(at6)}, {web6, ipip(at4)},
	} {
		t.Log(test.frontend, test.destination.Method, test.destination.Address)
		s.converge(service(topology.TCP, test.frontend, test.destination), service(topology.UDP, test.frontend, test.destination))
		s.expectAnswer("tcp", test.frontend, "neighbor")
		s.expectAnswer("udp", test.frontend, "neighbor")
	}
}

func TestTunnelTypesAndChecksumsReachTheWire(t *testing.T) {
	t.Parallel()
	lab.RequirePrograms(t, "ip")
	s := newSite(t)
	backend := s.addNeighbor()
	backend.AcceptIPIP()
	backend.Run("sh", "-c", "modprobe fou; ip fou add port 6080 gue")
	gre := &netlink.Gretun{LinkAttrs: netlink.LinkAttrs{Name: "from-gateway"}, Local: net.IPv4(192, 0, 2, 20), Remote: net.IPv4(192, 0, 2, 2)}
	must(t, backend.Links.LinkAdd(gre))
	backend.SetLink(gre.Name, true)

	const greChecksumFlag, gueOptionsLength = 0x80, 0x1f
	checksumOf := map[string]func(packet []byte) string{
		"gre": func(packet []byte) string {
			if packet[0]&greChecksumFlag != 0 {
				return "csum"
			}
			return "nocsum"
		},
		"gue": func(packet []byte) string {
			switch {
			case packet[8]&gueOptionsLength != 0:
				return "remcsum"
			case binary.BigEndian.Uint16(packet[6:]) != 0:
				return "csum"
			default:
				return "nocsum"
			}
		},
	}
	for _, options := range [][2]string{{"gre", "nocsum"}, {"gre", "csum"}, {"gue", "nocsum"}, {"gue", "csum"}, {"gue", "remcsum"}} {
		kind, checksum := options[0], options[1]
		port, outer := uint16(0), "ip4:47"
		if kind == "gue" {
			port, outer = 6080, "ip4:17"
		}
		if kind == "gre" && checksum == "csum" { // the receiver must expect it
			must(t, backend.Links.LinkDel(gre))
			gre.IFlags = nl.GRE_CSUM
			must(t, backend.Links.LinkAdd(gre))
			backend.SetLink(gre.Name, true)
		}
		wire := backend.ListenPacket(outer, "192.0.2.20")
		s.converge(service(topology.UDP, web4, tunnel("192.0.2.20:80", kind, port, checksum)))
		// A datagram leaves no stragglers that the next round could capture.
		if _, err := lab.AskOn(s.client.Dial("udp", web4)); err != nil {
			t.Errorf("%s with %s: %v", kind, checksum, err)
		}
		packet := make([]byte, 1500)
		must(t, wire.SetDeadline(time.Now().Add(30*time.Second)))
		_, _, err := wire.ReadFrom(packet)
		must(t, err)
		if got := checksumOf[kind](packet); got != checksum {
			t.Errorf("%s with %s arrives with %s", kind, checksum, got)
		}
	}
}

func TestPersistenceKeepsAPrefixOnOneBackend(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addBackend(1)
	s.addBackend(2)
	other := s.front.NewHost("other", "192.0.2.11/24", "2001:db8::11/64")
	for i, test := range []struct {
		vip, first, second string
		length             uint8
		together           bool
	}{
		{vip4, "10.1.0.1:8080", "10.1.0.2:8080", 24, true},
		{vip4, "10.1.0.1:8080", "10.1.0.2:8080", 32, false},
		{vip6, "[fd00::1]:8080", "[fd00::2]:8080", 64, true},
		{vip6, "[fd00::1]:8080", "[fd00::2]:8080", 128, false},
	} {
		address := net.JoinHostPort(test.vip, fmt.Sprint(80+i))
		sticky := service(topology.TCP, address, nat(test.first), nat(test.second))
		sticky.Persistence = render.Persistence{Seconds: 300, PrefixLength: test.length}
		s.converge(sticky)
		counts := s.answers(address, 4)
		name, err := other.Ask("tcp", address)
		must(t, err)
		if len(counts) != 1 || counts[""] != 0 || (counts[name] != 0) != test.together {
			t.Errorf("%s per /%d: one client got %v, and the other %s", address, test.length, counts, name)
		}
	}
}

func TestThresholdTurnsConnectionsAway(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.addBackend(1)
	s.addBackend(2)
	limited := nat("10.1.0.1:8080")
	limited.MaxConnections, limited.MinConnections = 2, 1
	s.converge(service(topology.TCP, web4, limited, nat("10.1.0.2:8080")))
	// Closed connections count until they expire.
	if got := s.answers(web4, 10); !maps.Equal(got, map[string]int{"b1": 2, "b2": 8}) {
		t.Errorf("answers %v", got)
	}
}
