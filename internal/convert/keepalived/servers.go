package keepalived

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// maxRules bounds what groups can make of a small file. It counts a block's lines for each of its frontends.
const maxRules = 2_000_000

// virtualServer is a virtual_server block, before it is applied to each of its frontends.
type virtualServer struct {
	*statement
	scheduling         render.Scheduling
	granularity        *statement
	protocol           topology.Protocol
	family             topology.Family
	quorum, hysteresis uint32
	closeOnDown        bool
	servers            []draft.Server
}

// readVirtuals returns the table that keepalived loads from a configuration.
func readVirtuals(root *statement) []draft.Virtual {
	groups := map[string]*serverGroup{}
	for _, s := range root.blocks("virtual_server_group") {
		if groups[s.word(1)] != nil {
			s.lose("an earlier group has this name, and keepalived uses that")
		} else {
			groups[s.word(1)] = readGroup(s)
		}
	}
	var virtuals []draft.Virtual
	index := map[render.Frontend]int{}
	rules := 0
	for _, s := range root.blocks("virtual_server") {
		frontends, name := frontendsOf(s, groups)
		if rules += len(frontends) * len(s.block); rules > maxRules {
			s.consume()
			s.report.Errorf(s.at, "the table grows past %d rules here", maxRules).Fix("mark the traffic in the firewall, and use a fwmark in place of a group")
			continue
		}
		for _, v := range readVirtualServer(s, frontends, name) {
			i, repeated := index[v.Frontend]
			if !repeated {
				index[v.Frontend], virtuals = len(virtuals), append(virtuals, v)
				continue
			}
			s.report.Losef(s.at, "an earlier virtual_server has the same frontend, so only the real servers of this one count, as in keepalived").
				Note(virtuals[i].At, "the earlier one is here")
			virtuals[i].Servers = withoutRepeats(slices.Concat(virtuals[i].Servers, v.Servers), s.report)
		}
	}
	for _, group := range groups {
		if !group.used {
			group.ignore("no virtual_server uses it")
		}
	}
	return virtuals
}

func readVirtualServer(s *statement, frontends []render.Frontend, name string) []draft.Virtual {
	vs := &virtualServer{
		statement: s, scheduling: readScheduling(s), granularity: s.last("persistence_granularity"),
		protocol: readProtocol(s, frontends), family: readFamily(s.last("ip_family")),
		quorum: uint32(s.last("quorum").number(1, 1, math.MaxInt32)), hysteresis: uint32(s.last("hysteresis").number(0, 0, math.MaxInt32)),
	}
	vs.readServers()
	if !slices.ContainsFunc(s.block, func(child *statement) bool { return child.keyword() == "real_server" }) {
		s.ignore("it has no real_server, so keepalived leaves it out too")
		return nil
	}
	var virtuals []draft.Virtual
	for _, frontend := range frontends {
		if v := vs.serviceAt(frontend); slices.ContainsFunc(v.Servers, func(server draft.Server) bool { return !server.Fallback }) {
			v.Name = name
			virtuals = append(virtuals, v)
		}
	}
	return virtuals
}

func readFamily(s *statement) topology.Family {
	family, known := families[s.word(1)]
	if s != nil && !known {
		s.skipInvalid("inet or inet6")
	}
	return family
}

func readProtocol(s *statement, frontends []render.Frontend) topology.Protocol {
	setting := s.last("protocol")
	protocol := topology.Protocol(strings.ToLower(setting.word(1)))
	switch {
	case !slices.ContainsFunc(frontends, func(f render.Frontend) bool { return f.Mark == 0 }):
		if setting != nil && len(frontends) > 0 {
			setting.ignore("a firewall mark has no protocol")
		}
	case protocol == topology.TCP, protocol == topology.UDP, protocol == topology.SCTP:
		return protocol
	case setting != nil:
		setting.skipInvalid("TCP, UDP or SCTP")
	default:
		s.report.Warnf(s.at, "virtual_server has no protocol, so it is UDP, as in keepalived").Fix(`if TCP was meant, add "protocol TCP"`)
	}
	return topology.UDP
}

var schedulers = strings.Fields("rr wrr lc wlc lblc lblcr dh sh sed nq fo ovf mh twos")

func readScheduling(s *statement) render.Scheduling {
	scheduling := render.Scheduling{OnePacket: s.last("ops") != nil, Engine: s.last("persistence_engine").word(1)}
	// A named flag counts only after its scheduler.
	for _, setting := range s.all("lb_algo", "lvs_sched", "flag-1", "flag-2", "flag-3", "sh-port", "sh-fallback", "mh-port", "mh-fallback") {
		bit, fits := draft.SchedulerFlag(scheduling.Scheduler, setting.keyword())
		switch {
		case fits:
			scheduling.Flags |= bit
		case strings.Contains(setting.keyword(), "-"):
			setting.lose("it does not follow its scheduler, so keepalived leaves it out too")
		case slices.Contains(schedulers, setting.word(1)):
			scheduling.Scheduler = setting.word(1)
		default:
			setting.ignore("%s is not a scheduler, so keepalived leaves it out too", draft.Quote(setting.word(1)))
		}
	}
	scheduling.Scheduler = cmp.Or(scheduling.Scheduler, "wlc")

	switch timeout := s.last("persistence_timeout"); {
	case timeout == nil:
	case timeout.word(1) == "":
		scheduling.Persistence.Seconds = defaultPersistence
	case timeout.word(1) != "0":
		scheduling.Persistence.Seconds = uint32(timeout.number(0, 1, maxPersistence))
	}
	return scheduling
}

const defaultPersistence, maxPersistence = 360, 31 * 24 * 3600

// readForwarding returns a destination that has only the method and the tunnel of an lb_kind.
func readForwarding(s *statement, preset render.Destination) render.Destination {
	switch s.word(1) {
	case "NAT":
		return render.Destination{Method: topology.MethodNAT}
	case "DR":
		return render.Destination{Method: topology.MethodDirect}
	case "TUN":
		return render.Destination{Method: topology.MethodTunnel, Tunnel: readTunnel(s)}
	}
	if s != nil {
		s.skipInvalid("NAT, DR or TUN")
	}
	return preset
}

func readTunnel(s *statement) topology.Tunnel {
	tunnel := topology.Tunnel{Type: "ipip", Checksum: "nocsum"}
	for i := 2; i < len(s.words); i++ {
		switch word := s.word(i); word {
		case "type":
		case "ipip", "gue", "gre":
			tunnel.Type = word
		case "nocsum", "csum", "remcsum":
			tunnel.Checksum = word
		case "port":
			i++
			tunnel.Port, _ = s.port(i)
		default:
			s.lose("a tunnel has no option %s", draft.Quote(word))
		}
	}
	return tunnel
}

func (vs *virtualServer) readServers() {
	common := readForwarding(vs.last("lb_kind", "lvs_method"), render.Destination{Method: topology.MethodNAT})
	weight := vs.last("weight").number(1, 0, math.MaxInt32)
	inherited := defaultCheckSettings.overriddenBy(vs.statement)
	inhibits := vs.last("inhibit_on_failure").isOn(false)
	var removed, kept *statement
	for _, s := range vs.blocks("real_server") {
		address, ok := s.endpoint()
		server := draft.Server{At: s.at, Destination: readForwarding(s.last("lb_kind", "lvs_method"), common)}
		server.Address, server.Check = address, readCheck(s, address, inherited.overriddenBy(s))
		server.Weight = uint32(s.last("weight").number(weight, 0, math.MaxInt32))
		server.MaxConnections = uint32(s.last("uthreshold").number(0, 0, math.MaxInt32))
		server.MinConnections = uint32(s.last("lthreshold").number(0, 0, math.MaxInt32))
		if ok {
			vs.servers = append(vs.servers, server)
		}
		if stays := s.last("inhibit_on_failure").isOn(inhibits); server.Check != nil && stays {
			kept = s
		} else if server.Check != nil {
			removed = s
		}
	}
	vs.closeOnDown = removed != nil && kept == nil
	if removed != nil && kept != nil {
		vs.report.Losef(removed.at, "a service has one onDown, so this server keeps its connections when it fails").Note(kept.at, "this one has inhibit_on_failure")
	}
	if s := vs.last("sorry_server"); s != nil {
		if inhibit := vs.last("sorry_server_inhibit"); inhibit != nil {
			inhibit.lose("a fallback is in the table only while it serves or drains, not at weight 0")
		}
		destination := readForwarding(vs.last("sorry_server_lvs_method"), common)
		if address, ok := s.endpoint(); ok {
			destination.Address, destination.Weight = address, 1
			vs.servers = append(vs.servers, draft.Server{At: s.at, Destination: destination, Fallback: true})
		}
	}
}

// serviceAt returns the IPVS service that the block gives at one of its frontends.
func (vs *virtualServer) serviceAt(frontend render.Frontend) draft.Virtual {
	if frontend.Mark == 0 {
		frontend.Protocol = vs.protocol
	} else {
		frontend.Family = cmp.Or(frontend.Family, vs.family, vs.familyOfMark())
	}
	v := draft.Virtual{At: vs.at, Frontend: frontend, Scheduling: vs.scheduling, CloseOnDown: vs.closeOnDown}
	v.Persistence = vs.persistence(frontend.Family)
	if v.OnePacket && frontend.Mark == 0 && frontend.Protocol != topology.UDP {
		v.OnePacket = false
		vs.last("ops").ignore("it needs UDP, in keepalived too")
	}
	for _, server := range vs.servers {
		if server.Method != topology.MethodTunnel && topology.FamilyOf(server.Address.Addr()) != frontend.Family {
			vs.report.Losef(server.At, "only a tunnel can reach %s from an %s service, so keepalived leaves it out too", server.Address.Addr(), frontend.Family)
			continue
		}
		v.Servers = append(v.Servers, vs.withPort(frontend, server))
	}
	v.Servers = withoutRepeats(v.Servers, vs.report)
	v.Quorum, v.Hysteresis = vs.reachableQuorum(v.Servers)
	return v
}

func (vs *virtualServer) familyOfMark() topology.Family {
	if vs.granularity != nil {
		if _, err := strconv.Atoi(vs.granularity.word(1)); err == nil {
			return topology.IPv6
		}
		return topology.IPv4
	}
	for _, server := range vs.servers {
		if server.Method != topology.MethodTunnel {
			return topology.FamilyOf(server.Address.Addr())
		}
	}
	if slices.ContainsFunc(vs.servers, func(server draft.Server) bool { return server.Address.Addr().Is4() }) {
		return topology.IPv4
	}
	return topology.IPv6
}

// persistence follows keepalived, where a granularity alone turns it on.
func (vs *virtualServer) persistence(family topology.Family) render.Persistence {
	seconds := vs.scheduling.Persistence.Seconds
	persistence := render.Persistence{PrefixLength: 32}
	if family == topology.IPv6 {
		persistence.PrefixLength = uint8(vs.granularity.number(128, 1, 128))
	} else if mask, ok := draft.ParseAddress(vs.granularity.word(1)); ok && mask.Is4() {
		persistence = draft.PersistenceMask(mask)
	} else if vs.granularity != nil {
		vs.granularity.skipInvalid("an IPv4 netmask")
		if seconds == 0 {
			return render.Persistence{}
		}
	}
	if seconds == 0 && vs.granularity == nil {
		return render.Persistence{}
	}
	persistence.Seconds = cmp.Or(seconds, defaultPersistence)
	return persistence
}

// withPort decides a server's port. Its check keeps the one that the file gave.
func (vs *virtualServer) withPort(frontend render.Frontend, server draft.Server) draft.Server {
	written, port := server.Address.Port(), frontend.Address.Port()
	if server.Method == topology.MethodNAT {
		port = cmp.Or(written, port)
	} else if written != 0 && written != port {
		vs.report.Ignoref(server.At, "port %d: only NAT translates ports, so keepalived uses it for checks alone", written)
	}
	server.Address = netip.AddrPortFrom(server.Address.Addr(), port)
	if server.Check == nil {
		return server
	}
	check := *server.Check
	server.Check = &check
	if check.Port == port {
		check.Port = 0
	}
	if port == 0 && check.Port == 0 && usesPort(check.Type) && frontend.Mark != 0 {
		vs.report.Losef(server.At, "the server's check has no port, so it is left out").Fix("add connect_port")
		server.Check = nil
	}
	return server
}

func withoutRepeats(servers []draft.Server, report *draft.Report) []draft.Server {
	type identity struct {
		address  netip.AddrPort
		fallback bool
	}
	seen := map[identity]topology.Position{}
	return slices.DeleteFunc(servers, func(server draft.Server) bool {
		id := identity{server.Address, server.Fallback}
		if server.Fallback {
			id.address = netip.AddrPort{}
		}
		first, repeated := seen[id]
		if repeated {
			report.Ignoref(server.At, "the virtual server has this server already, and keepalived keeps the first").Note(first, "the first is here")
		} else {
			seen[id] = server.At
		}
		return repeated
	})
}

// reachableQuorum lowers the quorum and the hysteresis as keepalived does.
func (vs *virtualServer) reachableQuorum(servers []draft.Server) (quorum, hysteresis uint32) {
	var total uint64
	for _, server := range servers {
		if !server.Fallback {
			total += uint64(server.Weight)
		}
	}
	quorum = uint32(max(1, min(uint64(vs.quorum), total)))
	hysteresis = min(vs.hysteresis, quorum-1)
	if quorum != vs.quorum || hysteresis != vs.hysteresis {
		vs.report.Warnf(vs.at, "quorum and hysteresis become %d and %d, as in keepalived, to fit the servers' weights", quorum, hysteresis)
	}
	return quorum, hysteresis
}
