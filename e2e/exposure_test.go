//go:build kernel

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

// family holds the addresses that the tests of both families use.
type family struct{ client, gateway, inside, backend, network, vips string }

var bothFamilies = []family{
	{"192.0.2.50", "192.0.2.2", "10.1.0.254", "10.1.0.1", "10.1.0.0/24", "192.0.2."},
	{"2001:db8::50", "2001:db8::2", "fd00::fe", "fd00::1", "fd00::/64", "2001:db8::"},
}

func (f family) vip(last int) string { return fmt.Sprint(f.vips, last) }

func at(ip string, port int) string { return net.JoinHostPort(ip, fmt.Sprint(port)) }

// inBothFamilies is a service on 192.0.2.LAST and 2001:db8::LAST, with backend N in both families.
func inBothFamilies(name string, last, n int, fields string) string {
	return fmt.Sprintf(`services: %s: {pools: ["main"], vip: "192.0.2.%d, 2001:db8::%[2]d", %[4]s
		backends: {four: address: "10.1.0.%[3]d", six: address: "fd00::%[3]d"}}`+"\n", name, last, n, fields)
}

const tcpAndUDP = `ports: {t: {port: 80, targetPort: 8080}, u: {port: 80, targetPort: 8080, protocol: "udp"}}`

// scan lists the ports that answer, of TCP's first 128 and a few more. The others must refuse.
func scan(t *testing.T, neighbor *lab.Host, ip string) (open []string) {
	t.Helper()
	ports := []int{443, 8080, 9747}
	for port := range 128 {
		ports = append(ports, port+1)
	}
	for _, port := range ports {
		if conn, err := neighbor.DialContext(t.Context(), "tcp", at(ip, port)); err == nil {
			open = append(open, fmt.Sprint("tcp/", port))
			_ = conn.Close()
		} else if !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatal(err)
		}
	}
	for _, port := range []int{53, 80} {
		if _, err := neighbor.Ask("udp", at(ip, port)); err == nil {
			open = append(open, fmt.Sprint("udp/", port))
		}
	}
	slices.Sort(open)
	return open
}

func expectUnreachable(t *testing.T, neighbor *lab.Host, addresses ...string) {
	t.Helper()
	var askers sync.WaitGroup
	for _, address := range addresses {
		for _, network := range []string{"tcp", "udp"} {
			askers.Go(func() {
				if name, err := neighbor.Ask(network, address); err == nil {
					t.Errorf("%s reaches %s at %s %s", neighbor.Name, name, network, address)
				}
			})
		}
	}
	askers.Wait()
}

func awaitAnswer(t testing.TB, client *lab.Host, network, address, want string) {
	t.Helper()
	lab.Eventually(t, func() error {
		if name, err := client.Ask(network, address); name != want {
			return fmt.Errorf("%s %s is answered by %q, want %q: %w", network, address, name, want, err)
		}
		return nil
	})
}

// leaks counts the IP packets that hold an address in their payload, and are neither from nor to it.
func leaks(frames [][]byte, address string) (count int) {
	const ethernet, icmpv6 = 14, 58
	ip := netip.MustParseAddr(address).AsSlice()
	for _, frame := range frames {
		header := map[string]int{"\x08\x00": 20, "\x86\xdd": 40}[string(frame[ethernet-2:ethernet])]
		packet := frame[ethernet:]
		isDiscovery := header == 40 && packet[6] == icmpv6
		if header > 0 && !isDiscovery && !bytes.Contains(packet[:header], ip) && bytes.Contains(packet[header:], ip) {
			count++
		}
	}
	return count
}

func TestANeighborReachesOnlyTheServices(t *testing.T) {
	t.Parallel()
	lab.RequireIPVS(t)
	lab.RequirePrograms(t, "nft", "busybox")
	p, back := newPair(t, emulatedInterval), lab.NewSegment(t)
	back.Join(p.high.Host, "eth1", "10.1.0.254/24", "fd00::fe/64")
	back.Join(p.low.Host, "eth1", "10.1.0.253/24", "fd00::fd/64")
	backend := (&site{back: back}).backend(1)
	neighbor := p.segment.NewHost("neighbor", "192.0.2.60/24", "2001:db8::60/64")
	neighbor.Serve("tcp", ":7000")
	for _, own := range [][2]string{{"tcp", ":22"}, {"tcp", ":80"}, {"udp", ":53"}} {
		p.high.Serve(own[0], own[1])
	}
	p.high.Run("nft", `add table inet docker { chain c { type nat hook prerouting priority dstnat
		ip daddr 192.0.2.2 tcp dport 7777 dnat ip to 10.1.0.1:8080; ip6 daddr 2001:db8::2 tcp dport 7777 dnat ip6 to [fd00::1]:8080; }; }`)
	others := p.high.Run("nft", "list ruleset")
	p.repository.write("services", inBothFamilies("web", 100, 1, tcpAndUDP)+
		inBothFamilies("open", 101, 1, "accept: true, ports: t: {port: 443, targetPort: 8080}")+
		inBothFamilies("empty", 102, 1, `whenEmpty: "remove", check: type: "tcp", ports: t: {port: 80, targetPort: 1}`)+
		`services: floating: {pools: ["main"], vip: "192.0.2.103, 2001:db8::103"}, services: [string]: group: "all"`)
	p.repository.vipsmith("lock").exits(0)
	p.repository.Commit("Serve")
	p.high.flags = append(p.high.flags, "--listen", "0.0.0.0:9747")
	public, private := neighbor.Capture("eth0"), backend.Capture("eth0")
	p.start()

	for _, f := range bothFamilies {
		neighbor.Route(f.network, f.gateway)
		awaitAnswer(t, p.client, "tcp", at(f.vip(100), 80), "b1")
		expect(t, "open on a balanced VIP", fmt.Sprint(scan(t, neighbor, f.vip(100))), "[tcp/80 udp/80]")
		neighbor.Run("busybox", "ping", "-c", "1", f.vip(100))
		_, err := neighbor.Ask("tcp", at(f.vip(102), 80))
		expect(t, "a removed service refuses", errors.Is(err, syscall.ECONNREFUSED), true)
		for _, last := range []int{101, 103} {
			expectAnswers(t, neighbor, "tcp", at(f.vip(last), 22), 1, "high")
			expectAnswers(t, neighbor, "udp", at(f.gateway, 53), 1, "high")
			if body, err := neighbor.Ask("http", at(f.vip(last), 9747)); err == nil {
				t.Errorf("the status answers on %s: %.40s", f.vip(last), body)
			}
		}
		_, err = neighbor.Ask("http", at(f.gateway, 9747))
		must(t, err)

		t.Log("others' DNAT, the backends' own flows and the gateway's own requests pass")
		expectAnswers(t, neighbor, "tcp", at(f.gateway, 7777), 1, "b1")
		expectAnswers(t, backend, "tcp", at(f.vip(60), 7000), 1, "neighbor")
		expectAnswers(t, p.high.Host, "udp", at(f.vip(100), 80), 1, "b1")
	}
	behind := []string{"10.1.0.1:8080", "[fd00::1]:8080"}
	expectUnreachable(t, neighbor, behind...)
	p.high.vipsmith(append([]string{"doctor", "--env-file", ""}, p.high.flags...)...).
		exits(0, "tcp [::]:22", "udp [::]:53", "on 192.0.2.100, 192.0.2.102, 2001:db8::100", "neighbors on eth0 reach only the VIPs")

	t.Log("connections are shared only on a syncInterface")
	expect(t, "sync daemons", p.high.Run("ipvsadm", "-L", "--daemon"), "")
	p.repository.push("sync", `clusters: site: syncInterface: "eth1"`)
	p.low.sync()
	p.high.sync()
	for _, f := range bothFamilies {
		conn := p.client.Dial("tcp", at(f.vip(100), 80))
		lab.Eventually(t, func() error {
			if _, err := lab.AskOn(conn); err != nil || leaks(private(), f.client) == 0 {
				return fmt.Errorf("no sync packet names %s: %w", f.client, err)
			}
			return nil
		})
		expect(t, "packets on the public link that name "+f.client, leaks(public(), f.client), 0)
	}

	t.Log("the rules return after a flush, and after a restart forwarding is still guarded")
	p.high.Run("nft", "delete table inet vipsmith")
	p.high.await("the repair", func(s *status.Status) bool { return s.Counters.Drift > 0 })
	p.high.stop()
	p.high.start()
	expectUnreachable(t, neighbor, behind...)

	p.high.vipsmith("cleanup").exits(0, "delete nftables table vipsmith", "net.ipv4.ip_forward stays 1 for another program's NAT rules")
	expect(t, "the ruleset", p.high.Run("nft", "list ruleset"), others)
	p.low.vipsmith("cleanup").exits(0, "set sysctl net.ipv4.ip_forward back to 0", "net.ipv6.conf.all.forwarding back to 0")
	expect(t, "forwarding", p.low.Run("cat", "/proc/sys/net/ipv4/ip_forward"), "0\n")
}

func TestARouterKeepsRoutingAndAHostKeepsItsOwnAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.Forward()
	s.backend(1)
	s.Serve("tcp", ":22")
	s.AddAddresses("eth0", "192.0.2.200/24", "198.51.100.100/24")
	s.client.Route("198.51.100.0/24", "192.0.2.2")
	s.repository.Remove("layers")
	s.repository.push("web", `services: web: {vip: "192.0.2.2, 192.0.2.200, 198.51.100.100", method: "dr", ports: t: port: 22, ports: u: port: 23, backends: self: address: "10.1.0.254"}
		services: nat: {vipFrom: "web", ports: t: {port: 80, targetPort: 8080}, backends: a: address: "10.1.0.1"}`)
	s.Serve("tcp", ":25")
	s.once().exits(0)

	s.client.Route("10.1.0.0/24", "192.0.2.2")
	expectAnswers(t, s.client, "tcp", "10.1.0.1:8080", 1, "b1")
	expectAnswers(t, s.client, "tcp", "192.0.2.2:25", 1, "gw")
	t.Log("a further address is closed, but for the service whose backend is the gateway")
	expectAnswers(t, s.client, "tcp", "192.0.2.200:22", 1, "gw")
	for _, address := range []string{"192.0.2.200:25", "198.51.100.100:25"} {
		_, err := s.client.Ask("tcp", address)
		expect(t, "refused at "+address, errors.Is(err, syscall.ECONNREFUSED), true)
	}
}
