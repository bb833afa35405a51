package keepalived

import (
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// adverts is what the routers of one pool have in common.
type adverts struct {
	version  uint8
	interval time.Duration
	preemption
	unicast      bool
	password     string
	startupDelay time.Duration
	virtualMAC   bool
	garp         topology.GARP
}

type preemption struct {
	preempt      bool
	preemptDelay time.Duration
}

func (in *instance) readAdverts(g globals) {
	in.unicast = len(in.peers) > 0
	in.version = uint8(in.last("version").number(g.version, 2, 3))
	if in.vips[0].prefix.Addr().Is6() {
		in.version = 3
	}
	step, maxInterval := time.Second, 255*time.Second
	if in.version == 3 {
		step, maxInterval = 10*time.Millisecond, 40950*time.Millisecond
	}
	setting := in.last("advert_int")
	written := setting.timer(time.Second)
	if in.interval = min(max(written.Round(step), step), maxInterval); in.interval != written {
		setting.lose("version %d cannot carry %s, so %s stands in", in.version, written, in.interval)
	}

	strict := readStrictness(in.last("strict_mode"), g.strict)
	in.readPreemption(strict)
	in.startupDelay, in.garp = g.startupDelay, readGARP(in.statement, "", g.garp)
	acceptance := in.last("accept", "no_accept")
	if acceptance.keyword() == "no_accept" {
		acceptance.lose("%s", dropsAll)
	}
	in.accepts = acceptance.keyword() == "accept" || (acceptance == nil && !strict)
	for _, s := range in.blocks("authentication") {
		in.readPassword(s, strict)
	}
}

func (in *instance) readPassword(s *statement, strict bool) {
	const significant = 8
	switch kind, password := s.last("auth_type").word(1), s.last("auth_pass").word(1); {
	case strict || in.version == 3:
		s.ignore("keepalived uses none in version 3 or in strict mode")
	case kind == "AH":
		s.lose("there is no IPsec AH, so keepalived and the agent will not hear each other")
	case kind != "PASS" || password == "":
		s.ignore("without auth_type PASS and an auth_pass, keepalived uses none")
	default:
		in.password = password[:min(len(password), significant)]
	}
}

func (in *instance) readPreemption(strict bool) {
	setting := in.last("preempt", "nopreempt")
	in.preempt = setting.keyword() != "nopreempt"
	if i := slices.IndexFunc(in.block, func(s *statement) bool { return s.keyword() == "state" && s.word(1) == "MASTER" }); i >= 0 {
		in.startsAsMaster = in.block[i]
	}
	if !in.preempt && in.startsAsMaster != nil {
		in.preempt = true
		setting.ignore("it has no effect with state MASTER, in keepalived too")
	}
	if delay := in.last("preempt_delay"); delay != nil && (strict || !in.preempt || in.startsAsMaster != nil) {
		delay.ignore("it has no effect with nopreempt, state MASTER or strict mode, in keepalived too")
	} else {
		in.preemptDelay = delay.delay(0)
	}
}

// readGARP changes only what the block sets: the agent's own announcements cover keepalived's defaults.
func readGARP(s *statement, prefix string, garp topology.GARP) topology.GARP {
	const maxRepeat = 100
	garp.Delay = topology.Duration(s.last(prefix + "garp_master_delay").delay(time.Duration(garp.Delay)))
	garp.Refresh = topology.Duration(s.last(prefix + "garp_master_refresh").delay(time.Duration(garp.Refresh)).Round(time.Second))
	// One count serves for both kinds of announcement, and a packet more does no harm.
	repeat := s.last(prefix+"garp_master_repeat").number(int64(garp.Repeat), 0, maxRepeat)
	garp.Repeat = int(max(1, repeat, s.last(prefix+"garp_master_refresh_repeat").number(1, 0, maxRepeat)))
	for _, pause := range s.all(prefix+"garp_interval", prefix+"gna_interval") {
		if seconds, err := strconv.ParseFloat(pause.word(1), 64); err == nil && seconds == 0 {
			pause.ignore("0 is the default")
		} else {
			pause.lose("the agent does not pause between announcements")
		}
	}
	return garp
}

func (in *instance) readVirtualMAC() {
	s := in.last("use_vmac")
	if s == nil {
		return
	}
	in.virtualMAC, in.virtualLink = true, "vrrp."+strconv.Itoa(int(in.vrid))
	for _, word := range s.wordsFrom(1) {
		if _, err := net.ParseMAC(word); err == nil || strings.Contains(word, ":") {
			s.lose("a virtual MAC address is the standard one of its VRID")
		} else {
			in.virtualLink = word
			s.report.Warnf(s.at, "use_vmac: the agent names the interface itself").Fix("change any firewall rule that names %s", draft.Quote(word))
		}
	}
}

// baseLink returns the interface below the instance's virtual one, and any other as it is.
func (in *instance) baseLink(name string) string {
	if in.virtualMAC && name == in.virtualLink {
		return in.link
	}
	return name
}

func (a adverts) node(fields ...*draft.Node) *draft.Node {
	garp, preset := a.garp, topology.DefaultGARP
	return draft.Section("vrrp", append(fields,
		draft.Number("version", a.version, 3), draft.Duration("interval", a.interval, time.Second), draft.Flag("preempt", a.preempt, true),
		draft.Duration("preemptDelay", a.preemptDelay, 0), draft.Duration("startupDelay", a.startupDelay, 0),
		draft.Flag("unicast", a.unicast, false), draft.Flag("virtualMAC", a.virtualMAC, false),
		draft.Section("garp", draft.Duration("delay", time.Duration(garp.Delay), 0), draft.Number("repeat", garp.Repeat, preset.Repeat),
			draft.Duration("refresh", time.Duration(garp.Refresh), time.Duration(preset.Refresh))))...)
}
