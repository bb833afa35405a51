package ipvsadm

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// defaultPersistence is what a bare -p gives, though the manual says 300.
const defaultPersistence = 360

// rule is one line. Reading an option takes it out of its slot.
type rule struct {
	at     topology.Position
	slots  map[string]argument
	report *draft.Report
	failed bool
}

func (r *rule) fail(at topology.Position, format string, args ...any) *topology.Diagnostic {
	r.failed = true
	return r.report.Errorf(at, format, args...)
}

func (r *rule) take(slot string) (argument, bool) {
	g, has := r.slots[slot]
	delete(r.slots, slot)
	return g, has
}

// refuseTheRest reports the options that the command did not read.
func (r *rule) refuseTheRest(command string) {
	r.take("numeric")
	for _, slot := range slices.Sorted(maps.Keys(r.slots)) {
		r.fail(r.slots[slot].at, "--%s has no meaning in this --%s", r.slots[slot].long, command).Fix("delete it")
	}
}

func (r *rule) number(slot string, preset, minimum, maximum int64) uint32 {
	g, has := r.take(slot)
	if !has || (g.text == "" && slot == "persistent") {
		return uint32(preset)
	}
	number, err := strconv.ParseInt(g.text, 10, 64)
	if err != nil || number < minimum || number > maximum {
		r.fail(g.at, "%s is not valid for --%s", draft.Quote(g.text), g.long).Fix("use a number from %d to %d", max(minimum, 0), maximum)
	}
	return uint32(number)
}

func (r *rule) frontend() render.Frontend {
	_, isIPv6 := r.take("ipv6")
	service, has := r.slots[serviceSlot]
	if !has {
		r.fail(r.at, "the rule names no service").Fix("add -t, -u, --sctp-service or -f")
		return render.Frontend{}
	}
	if service.long != "fwmark-service" {
		r.take(serviceSlot)
		protocol := topology.Protocol(strings.TrimSuffix(service.long, "-service"))
		address := r.endpoint(service.word, protocol, 0)
		return render.Frontend{Family: topology.FamilyOf(address.Addr()), Protocol: protocol, Address: address}
	}
	// ipvsadm saves a high mark as a negative number.
	frontend := render.Frontend{Family: topology.IPv4, Mark: r.number(serviceSlot, 0, math.MinInt32, math.MaxUint32)}
	if frontend.Mark == 0 && !r.failed {
		r.fail(service.at, "a firewall mark cannot be 0").Fix("use the mark that the firewall sets")
	}
	if isIPv6 {
		frontend.Family = topology.IPv6
	}
	return frontend
}

func (r *rule) scheduling(frontend render.Frontend) render.Scheduling {
	scheduler, _ := r.take("scheduler")
	engine, _ := r.take("pe")
	scheduling := render.Scheduling{Scheduler: cmp.Or(strings.ToLower(scheduler.text), "wlc"), Engine: engine.text}
	scheduling.Flags = r.flags(scheduling.Scheduler)
	if ops, has := r.take("ops"); has && frontend.Mark == 0 && frontend.Protocol != topology.UDP {
		r.fail(ops.at, "one-packet scheduling needs UDP or a firewall mark").Fix("delete -o")
	} else {
		scheduling.OnePacket = has
	}
	if _, persists := r.slots["persistent"]; persists {
		scheduling.Persistence = r.mask(frontend.Family)
		scheduling.Persistence.Seconds = r.number("persistent", defaultPersistence, 1, math.MaxInt32)
	} else if mask, has := r.take("netmask"); has {
		r.report.Ignoref(mask.at, "-M has no effect without -p")
	}
	return scheduling
}

func (r *rule) mask(family topology.Family) render.Persistence {
	if family == topology.IPv6 {
		return render.Persistence{PrefixLength: uint8(r.number("netmask", 128, 1, 128))}
	}
	g, _ := r.take("netmask")
	mask, ok := draft.ParseAddress(cmp.Or(g.text, "255.255.255.255"))
	if !ok || !mask.Is4() {
		r.fail(g.at, "%s is not an IPv4 netmask", draft.Quote(g.text)).Fix("write one such as 255.255.255.0")
		return render.Persistence{}
	}
	return draft.PersistenceMask(mask)
}

func (r *rule) flags(scheduler string) (bits uint8) {
	g, has := r.take("sched-flags")
	if has && g.text == "" {
		r.report.Losef(g.at, "ipvsadm saved no name for this scheduler flag").Fix(`it is probably "flag-3": add that to schedulerFlags`)
	}
	for name := range strings.FieldsFuncSeq(g.text, func(c rune) bool { return c == ',' }) {
		if bit, ok := draft.SchedulerFlag(scheduler, name); ok {
			bits |= bit
		} else {
			r.fail(g.at, "scheduler %s has no flag %s", draft.Quote(scheduler), draft.Quote(name)).
				Fix("use flag-1 to flag-3, or with sh and mh their own -fallback and -port")
		}
	}
	return bits
}

func (r *rule) serverAddress(frontend render.Frontend) netip.AddrPort {
	g, has := r.take("real-server")
	if !has {
		r.fail(r.at, "the rule names no real server").Fix("add -r ADDRESS:PORT")
		return netip.AddrPort{}
	}
	return r.endpoint(g.word, frontend.Protocol, frontend.Address.Port())
}

var methods = map[string]topology.Method{
	"": topology.MethodDirect, "gatewaying": topology.MethodDirect, "ipip": topology.MethodTunnel, "masquerading": topology.MethodNAT,
}

func (r *rule) server(frontend render.Frontend) draft.Server {
	method, _ := r.take(methodSlot)
	server := draft.Server{At: r.at, Destination: render.Destination{
		Address: r.serverAddress(frontend), Method: methods[method.long], Weight: r.number("weight", 1, 0, math.MaxInt32),
		MaxConnections: r.number("u-threshold", 0, 0, math.MaxInt32), MinConnections: r.number("l-threshold", 0, 0, math.MaxInt32),
	}}
	if server.Method == topology.MethodTunnel {
		kind, _ := r.take("tun-type")
		checksum, _ := r.take(checksumSlot)
		server.Tunnel = topology.Tunnel{
			Type: cmp.Or(kind.text, "ipip"), Port: uint16(r.number("tun-port", 0, 1, math.MaxUint16)),
			Checksum: cmp.Or(strings.TrimPrefix(checksum.long, "tun-"), "nocsum"),
		}
	} else if !r.failed && topology.FamilyOf(server.Address.Addr()) != frontend.Family {
		r.fail(r.at, "only a tunnel can reach %s from an %s service", server.Address.Addr(), frontend.Family).
			Fix("use -i; for an IPv6 firewall mark, add -6")
	}
	return server
}
