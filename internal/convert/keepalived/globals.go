package keepalived

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// globals is the part of global_defs that instances inherit.
type globals struct {
	version      int64
	strict       bool
	link         string
	startupDelay time.Duration
	garp         topology.GARP
}

func (h *host) readGlobals() globals {
	g := globals{version: 2, link: "eth0", garp: topology.DefaultGARP}
	for _, s := range h.root.blocks("global_defs") {
		g.version = s.last("vrrp_version").number(g.version, 2, 3)
		g.link = cmp.Or(s.last("default_interface").word(1), g.link)
		g.strict = readStrictness(s.last("vrrp_strict"), g.strict)
		g.startupDelay, g.garp = s.last("vrrp_startup_delay").delay(g.startupDelay), readGARP(s, "vrrp_", g.garp)
		h.readSyncDaemon(s.last("lvs_sync_daemon"))
		h.readTimeouts(s.last("lvs_timeouts"))
	}
	if s := h.root.last("net_namespace"); s != nil {
		s.report.Warnf(s.at, "net_namespace: start the agent in the namespace %s", draft.Quote(s.word(1))).Fix("set NetworkNamespacePath in its unit")
	}
	h.ignoreUnsentMail()
	return g
}

const dropsAll = "the agent closes only a VIP that has virtual servers, and not to those or to ICMP"

func readStrictness(s *statement, preset bool) bool {
	strict := s.isOn(preset)
	if s != nil && strict {
		s.lose("%s", dropsAll)
	}
	return strict
}

func (h *host) readSyncDaemon(s *statement) {
	if s == nil {
		return
	}
	h.syncInterface = s.word(1)
	if len(s.wordsFrom(2)) > 0 {
		s.report.Ignoref(s.at, "lvs_sync_daemon: all but its interface; the agent syncs both ways, with an ID of its own")
	}
}

func (h *host) readTimeouts(s *statement) {
	if s == nil {
		return
	}
	const maxSeconds = 24 * 24 * 3600
	fields := map[string]*topology.Duration{"tcp": &h.timeouts.TCP, "tcpfin": &h.timeouts.TCPFin, "udp": &h.timeouts.UDP}
	for i := 1; i < len(s.words); i += 2 {
		field := fields[s.word(i)]
		seconds, err := strconv.ParseUint(s.word(i+1), 10, 32)
		if field == nil || err != nil || seconds > maxSeconds {
			s.lose("%s is not tcp, tcpfin or udp with up to %d seconds", draft.Quote(s.word(i)), maxSeconds)
			continue
		}
		*field = topology.Duration(time.Duration(seconds) * time.Second)
	}
}

// ignoreUnsentMail is for the mail settings that many files copy from the sample. Unasked,
// keepalived mails only the results of checks, and only if it has a server and a recipient.
func (h *host) ignoreUnsentMail() {
	var settings []*statement
	var hasServer, hasRecipient, hasCause bool
	var visit func(*statement)
	visit = func(parent *statement) {
		for _, s := range parent.block {
			keyword := s.keyword()
			if mailKeywords.covers(keyword) {
				settings = append(settings, s)
			}
			_, isCheck := checkers[keyword]
			hasServer, hasRecipient = hasServer || keyword == "smtp_server", hasRecipient || (keyword == "notification_email" && len(s.block) > 0)
			hasCause = hasCause || isCheck || (strings.HasPrefix(keyword, "smtp_alert") && s.isOn(true))
			visit(s)
		}
	}
	visit(h.root)
	if hasServer && hasRecipient && hasCause {
		return
	}
	for _, s := range settings {
		s.ignore("with this file, keepalived sends no mail either")
	}
}
