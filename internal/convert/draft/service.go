package draft

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// DefaultWeight is the schema's. A document spells out all that a repository's
// defaults could change, so that it means the same wherever it lands.
const DefaultWeight = 10

func (s service) name() string {
	first := s.ports[0]
	switch frontend := first.Frontend; {
	case first.Name != "":
		return first.Name
	case frontend.Mark != 0:
		return first.MarkName()
	default:
		return PortName(frontend.Protocol, frontend.Address.Port()) + "-" + s.vips[0].String()
	}
}

// MarkName names a service by its firewall mark.
func (v Virtual) MarkName() string {
	if v.Frontend.Family == topology.IPv6 {
		return fmt.Sprintf("mark-%d-ipv6", v.Frontend.Mark)
	}
	return fmt.Sprintf("mark-%d", v.Frontend.Mark)
}

func (s service) node(name string, sharesRouter bool) *Node {
	first := s.ports[0]
	where := first.Placement
	fields := []*Node{
		Text("vip", AddressList(s.vips)), Text("gatewaySelector", where.GatewaySelector),
		Number("vrid", where.VRID, 0), Text("syncGroup", where.SyncGroup),
		Text("interface", where.Interface), Flag("unlisted", where.Unlisted, false),
	}
	fields = append(fields, s.carries.routerFields()...)
	if where.Pool != "" {
		fields = append(fields, Texts("pools", []string{where.Pool}))
	}
	if sharesRouter {
		fields = append(fields, Text("group", where.Router))
	}
	if first.Frontend.Family != "" {
		fields = slices.Concat(fields, first.behavior(), s.frontendsAndBackends(), []*Node{Flag("accept", where.Accept, false)})
	}
	return Object(name, first.At, fields...)
}

func (v Virtual) behavior() []*Node {
	fields := []*Node{
		Text("scheduler", cmp.Or(v.Scheduler, "wlc")), Texts("schedulerFlags", v.FlagNames()), Flag("onePacket", v.OnePacket, false),
		Number("quorum", v.Quorum, 0, 1), Number("hysteresis", v.Hysteresis, 0),
	}
	if v.CloseOnDown {
		fields = append(fields, Text("onDown", "close"))
	}
	if p := v.Persistence; p.Seconds > 0 {
		prefix := Number("prefixLength4", p.PrefixLength, 32)
		if v.Frontend.Family == topology.IPv6 {
			prefix = Number("prefixLength6", p.PrefixLength, 128)
		}
		// The timeout is spelled even at its default: "persistence: {}" would read as none.
		fields = append(fields, Section("persistence", Duration("timeout", time.Duration(p.Seconds)*time.Second, 0), prefix))
	}
	crosses := slices.ContainsFunc(v.Servers, func(s Server) bool { return topology.FamilyOf(s.Address.Addr()) != v.Frontend.Family })
	if v.Frontend.Mark != 0 && (crosses || (len(v.Servers) == 0 && v.Frontend.Family == topology.IPv6)) {
		fields = append(fields, Texts("families", []string{string(v.Frontend.Family)}))
	}
	tunnel := v.tunnel()
	return append(fields, Number("fwmark", v.Frontend.Mark, 0), Section("tunnel",
		Text("type", tunnel.Type, "ipip"), Number("port", tunnel.Port, 0), Text("checksum", tunnel.Checksum, "nocsum"), Flag("crossFamily", crosses, false)))
}

func (s service) frontendsAndBackends() []*Node {
	first := s.ports[0]
	check := first.commonCheck()
	if slices.ContainsFunc(s.ports, func(port Virtual) bool { return checkKey(port.commonCheck()) != checkKey(check) }) {
		check = nil
	}
	var ports []*Node
	targets := make([]uint16, len(s.ports))
	for i, port := range s.ports {
		number := port.Frontend.Address.Port()
		targets[i] = mostCommon(port.Servers, number, func(server Server) uint16 { return server.Address.Port() })
		fields := []*Node{Number("port", number), Text("protocol", port.Frontend.Protocol, topology.TCP), Number("targetPort", targets[i], number)}
		if check == nil {
			fields = append(fields, checkNode(port.commonCheck()))
		}
		if port.Frontend.Mark == 0 {
			ports = append(ports, Object(port.portName(), port.At, fields...))
		}
	}

	method := mostCommon(first.Servers, topology.MethodNAT, func(server Server) topology.Method { return server.Method })
	inherited := first.commonCheck()
	backends := make([]*Node, len(first.Servers))
	for i, server := range first.Servers {
		backends[i] = Object(first.serverName(i), server.At,
			Text("address", server.Address.Addr().String()), Number("weight", server.Weight), s.ownPorts(i, targets),
			Text("method", server.Method, method), Flag("fallback", server.Fallback, false), checkNode(server.ownCheck(inherited)),
			Number("maxConnections", server.MaxConnections, 0), Number("minConnections", server.MinConnections, 0))
	}
	return []*Node{Section("ports", ports...), Text("method", method), checkNode(check), Section("backends", backends...)}
}

func (v Virtual) portName() string {
	return PortName(v.Frontend.Protocol, v.Frontend.Address.Port())
}

// serverName is the address, with as much more as it takes to tell servers apart.
func (v Virtual) serverName(i int) string {
	server := v.Servers[i]
	sameHost := func(j int) bool {
		return j >= 0 && j < len(v.Servers) && v.Servers[j].Address.Addr() == server.Address.Addr()
	}
	switch {
	case server.Fallback:
		return "fallback-" + server.Address.Addr().String()
	case i > 0 && v.Servers[i-1].Address == server.Address && !v.Servers[i-1].Fallback:
		return fmt.Sprintf("%s-%d", server.Address, i)
	case sameHost(i-1) || sameHost(i+1):
		return server.Address.String()
	default:
		return server.Address.Addr().String()
	}
}

// ownPorts is nil for a server that listens on every port's target.
func (s service) ownPorts(server int, targets []uint16) *Node {
	if first := s.ports[0]; first.Frontend.Mark != 0 {
		return Number("port", first.Servers[server].Address.Port(), 0)
	}
	differs := false
	ports := make([]*Node, len(s.ports))
	for i, port := range s.ports {
		number := port.Servers[server].Address.Port()
		ports[i], differs = Number(port.portName(), number), differs || number != targets[i]
	}
	if !differs {
		return nil
	}
	return Section("ports", ports...)
}

// mostCommon returns the value that most servers have. The default wins a tie.
func mostCommon[T comparable](servers []Server, preset T, valueOf func(Server) T) T {
	counts := map[T]int{}
	for _, server := range servers {
		counts[valueOf(server)]++
	}
	best := preset
	for _, server := range servers {
		if value := valueOf(server); counts[value] > counts[best] {
			best = value
		}
	}
	return best
}

func checkNode(c *topology.Check) *Node {
	if c == nil {
		return nil
	}
	const interval, timeout, rise, fall = 2 * time.Second, time.Second, 2, 3
	requests := make([]*Node, len(c.Requests))
	for i, r := range c.Requests {
		requests[i] = Section(fmt.Sprint("url-", i+2),
			Text("path", r.Path), Text("host", r.Host, c.Host), numbers("status", r.Status), Text("expect", r.Expect), Text("digest", r.Digest))
	}
	return Section("check",
		Duration("retryDelay", time.Duration(c.RetryDelay), 0), Text("digest", c.Digest), Section("requests", requests...),
		Text("type", c.Type), Number("port", c.Port, 0),
		Duration("interval", cmp.Or(time.Duration(c.Interval), interval), interval),
		Duration("timeout", cmp.Or(time.Duration(c.Timeout), timeout), timeout),
		Number("rise", c.Rise, 0, rise), Number("fall", c.Fall, 0, fall),
		Text("path", c.Path, "/"), Text("host", c.Host), numbers("status", c.Status), Text("expect", c.Expect),
		Flag("insecure", c.Insecure, false), Text("query", c.Query, "."), Text("send", c.Send), Texts("command", c.Command))
}
