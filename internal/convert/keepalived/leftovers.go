package keepalived

import (
	"path"
	"slices"
	"strings"
)

// leftoverRule says what becomes of keywords that nothing converts. They are patterns, as for path.Match.
type leftoverRule struct {
	keywords string
	harmless bool
	reason   string
}

var mailKeywords = leftoverRule{"notification_email* smtp_*", false, "vipsmith sends no mail; alert on its metrics"}

var leftoverRules = []leftoverRule{
	{"router_id lvs_id snmp_name instance *process_name process_names", true, "it only names things in keepalived's reports"},
	{"state", true, "the priorities elect the master"},
	{"nat_mask", true, "keepalived does not use it either"},
	{"warmup fast_recovery", true, "the agent spreads its probes by itself"},
	{"ha_suspend", true, "every gateway checks its backends, master or not"},
	{"omega", true, "it only runs scripts at shutdown"},
	{"lvs_flush*", true, "the agent never flushes the table"},
	{"http_protocol", true, "probes use HTTP/1.1"},
	{"enable_sni", true, "probes always send the check's host as the server name"},
	{"promote_secondaries native_ipv6 *skip_check_adv_addr", true, "the agent has no need of it"},
	{
		"script_user enable_script_security max_auto_priority min_auto_priority_delay *_priority *_no_swap *_cpu_affinity *_rlimit_rt* " +
			"*_rcv_bufs* *rx_buf* debug log_* dynamic_interfaces umask tmp_config_directory include_check regex_stack linkbeat_* no_email_faults",
		true, "it only tunes the keepalived process",
	},
	{"nb_get_retry", true, "keepalived takes it only in HTTP_GET and SSL_GET; elsewhere it is retry"},
	{"vmac_xmit_base vmac_prefix", true, "the agent sets up the virtual interface by itself"},
	{"*garp_lower_prio_* *higher_prio_send_advert", true, "when two masters meet, the loser always advertises once more, and the winner announces again"},
	mailKeywords,
	{"enable_snmp* enable_traps snmp_socket enable_dbus dbus_*", false, "vipsmith sends no SNMP or D-Bus messages; alert on its metrics"},
	{"notify* *_notify_fifo* quorum_up quorum_down startup_script* shutdown_script*", false, "hooks run only when a gateway's role changes"},
	{"track_bfd bfd_instance track_src_ip", false, "there is no such kind of tracker"},
	{"garp_* gna_* vrrp_garp_* *lower_prio_no_advert down_timer_adverts vrrp_down_timer_adverts", false, "the agent has its own timing for this"},
	{"use_vmac_addr use_ipvlan vmac_*", false, "only the interface that carries the adverts can have a virtual MAC address"},
	{"static_routes static_rules static_track_group track_group", false, "the agent holds routes and rules only together with a VIP"},
	{"net_namespace* vrf", false, "start the agent in that namespace or VRF"},
	{"vrrp_iptables vrrp_ipsets* nftables*", false, "the agent keeps its rules in an nftables table of its own"},
	{"mcast_dst_ip vrrp_mcast_group*", false, "adverts go to the standard multicast group"},
	{"dont_track_primary", false, "a gateway whose interface is down cannot be a master"},
	{"bindto bind_if bind_port fwmark", false, "a probe cannot choose its source or its mark"},
	{"misc_dynamic", false, "an exit status cannot set the weight, and any but 0 is a failure"},
	{"user", false, "the program runs as the agent's user"},
	{"FILE_CHECK BFD_CHECK", false, "there is no such type of check"},
	{"SSL", false, "https checks use no client certificate and no CA of their own"},
}

func (v leftoverRule) covers(keyword string) bool {
	return slices.ContainsFunc(strings.Fields(v.keywords), func(pattern string) bool {
		matches, _ := path.Match(pattern, keyword)
		return matches
	})
}

// reportLeftovers accounts for every statement that was not read.
func reportLeftovers(parent *statement) {
	for _, s := range parent.block {
		if s.read {
			// Any keyword may have one value, which not every one of them needs.
			if used := max(s.wordsRead, 2); used < len(s.words) {
				s.report.Losef(s.at, "only the first %d words of this line count", used).Fix("put each setting on a line of its own")
			}
			reportLeftovers(s)
			continue
		}
		switch i := slices.IndexFunc(leftoverRules, func(v leftoverRule) bool { return v.covers(s.keyword()) }); {
		case i < 0:
			s.lose("nothing stands for this keyword here")
		case leftoverRules[i].harmless:
			s.ignore("%s", leftoverRules[i].reason)
		default:
			s.lose("%s", leftoverRules[i].reason)
		}
	}
}
