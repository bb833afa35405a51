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
	{"promote_secondaries native_ipv6 *skip_check_adv_addr global_tracking", true, "the agent has no need of it"},
	{
		"script_user enable_script_security max_auto_priority min_auto_priority_delay *_priority *_no_swap *_cpu_affinity *_rlimit_rt* " +
			"*_rcv_bufs* *rx_buf* debug log_* dynamic_interfaces umask tmp_config_directory include_check regex_stack linkbeat_* no_email_faults",
		true, "it only tunes the keepalived process",
	},
	{"notification_email* smtp_* enable_snmp* enable_traps snmp_socket enable_dbus dbus_*", false, "vipsmith sends no mail, SNMP or D-Bus messages; alert on its metrics"},
	{"notify* *_notify_fifo* quorum_up quorum_down startup_script* shutdown_script*", false, "the agent runs no scripts when a state changes"},
	{"vrrp_script track_script *track_file *track_process track_bfd bfd_instance track_src_ip", false, "only interfaces can be tracked"},
	{"garp_* gna_* vrrp_garp_* vrrp_gna_* *lower_prio_no_advert *higher_prio_send_advert down_timer_adverts vrrp_down_timer_adverts", false, "the agent has its own timing for announcements"},
	{"preempt_delay vrrp_startup_delay", false, "a gateway preempts as soon as it is ready"},
	{"use_vmac* use_ipvlan vmac_*", false, "VIPs use the interface's own MAC address, which a failover announces"},
	{"*_routes *_rules static_track_group track_group", false, "the agent manages no routes or rules"},
	{"lvs_sync_daemon* lvs_timeouts", false, `it is a setting of the host: see "vipsmith agent --help"`},
	{"net_namespace* vrf", false, "start the agent in that namespace or VRF"},
	{"vrrp_iptables vrrp_ipsets* nftables*", false, "the agent keeps its rules in an nftables table of its own"},
	{"mcast_dst_ip vrrp_mcast_group*", false, "adverts go to the standard multicast group"},
	{"dont_track_primary", false, "a gateway whose interface is down cannot be a master"},
	{"digest", false, "the body is not compared with a digest; set expect to a pattern in it"},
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
