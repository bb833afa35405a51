package keepalived

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

func tracking(script, settings string) string {
	return "vrrp_script s { script \"" + script + "\"\n" + settings + "\n}\n" + inInstance(1, "192.0.2.10", "track_script { s }")
}

// attached spells what a host's routers have, one part to a line.
func attached(result *importtest.Result, host string) string {
	var lines []string
	for _, r := range result.Plan(host).Routers {
		for _, t := range r.Trackers {
			lines = append(lines, fmt.Sprintf("%d: %s %d", r.VRID, t.Describe(), t.Weight))
		}
		for _, h := range r.Hooks {
			lines = append(lines, fmt.Sprintf("%d: %q %v %t", r.VRID, h.Command, h.Roles, h.AppendState))
		}
		for _, route := range r.HostRoutes {
			lines = append(lines, fmt.Sprintf("%d: %s", r.VRID, route))
		}
		for _, rule := range r.HostRules {
			lines = append(lines, fmt.Sprintf("%d: %s", r.VRID, rule))
		}
	}
	return strings.Join(lines, "\n")
}

func wantAttached(t *testing.T, result *importtest.Result, host, want string) {
	t.Helper()
	if got := attached(result, host); got != want {
		t.Errorf("%s has:\n%s\nwant:\n%s", host, got, want)
	}
}

var scriptCases = map[string]string{
	"/usr/bin/killall -0 haproxy":                             `process "haproxy"`,
	"killall -q -s 0 haproxy":                                 `process "haproxy"`,
	"pidof /usr/sbin/nginx":                                   `process "nginx"`,
	"pgrep -x mysqld":                                         `process "mysqld"`,
	"pkill -0 ^named$":                                        `process "named"`,
	"/bin/sh -c 'pidof haproxy >/dev/null 2>&1'":              `process "haproxy"`,
	"/bin/systemctl is-active --quiet haproxy":                `unit "haproxy.service"`,
	"systemctl --no-pager status docker.socket":               `unit "docker.socket"`,
	"curl -fsS -o /dev/null --max-time 2 localhost:8404/up?a": "http 127.0.0.1:8404/up?a",
	"curl -k https://[::1]":                                   "https [::1]:443/",
	"nc -zv -w1 localhost 6443":                               "tcp 127.0.0.1:6443",
	"ping -c1 -W1 192.0.2.1":                                  "ping 192.0.2.1",
	"/etc/keepalived/check.sh 80":                             `program "check.sh"`,
	"/usr/bin/check.sh":                                       `program "check.sh"`,
	"/opt/mine/pidof x":                                       `program "pidof"`,
	// Each of these does something that no built-in tracker does.
	"killall haproxy":                       `program "s"`,
	"killall -0 a b":                        `program "s"`,
	"pgrep -f haproxy":                      `program "s"`,
	"pgrep a|b":                             `program "s"`,
	"systemctl restart haproxy":             `program "s"`,
	"curl -fL http://localhost/":            `program "s"`,
	"curl -f http://www.example.com/":       `program "s"`,
	"curl -f http://u:hunter2@localhost/":   `program "s"`,
	"curl -f http://localhost/{a,b}":        `program "s"`,
	"curl -f ftp://localhost/":              `program "s"`,
	"nc -zu localhost 53":                   `program "s"`,
	"nc -z localhost 80-90":                 `program "s"`,
	"/bin/sh -c 'pidof a || pidof hunter2'": `program "s"`,
}

func TestScriptsBecomeTrackersWithKeepalivedsTiming(t *testing.T) {
	for script, want := range scriptCases {
		result := lossless(t, run(t, tracking(script, "interval 3\nfall 4")))
		tracker := result.Plan("a").Routers[0].Trackers[0]
		if c := tracker.Check; tracker.Describe() != want || time.Duration(c.Interval) != 3*time.Second || c.Rise != 1 || c.Fall != 4 {
			t.Errorf("%s: got %s with %+v, want %s", script, tracker.Describe(), c, want)
		}
		if tracker.Check.Type == "exec" {
			result.WantFinding("1.conf:1", "in the agent's --check-dir")
		}
		if strings.Contains(result.CUE()+result.String(), "hunter2") {
			t.Errorf("%s: an argument is printed", script)
		}
	}
}

func TestCurlPassesTheSameStatuses(t *testing.T) {
	for script, want := range map[string]string{"curl -f localhost": "true false", "curl localhost": "true true"} {
		statuses := run(t, tracking(script, "")).Plan("a").Routers[0].Trackers[0].Check.Status
		if got := fmt.Sprint(slices.Contains(statuses, 302), slices.Contains(statuses, 503)); got != want {
			t.Errorf("%s passes %v", script, statuses)
		}
	}
}

func TestAttachmentsFollowKeepalived(t *testing.T) {
	const (
		scripts = "vrrp_script s { script \"pidof x\"\nweight 10 }\nvrrp_script same { script \"killall -0 x\"\nweight 5 }\n"
		group   = "vrrp_sync_group G { group { VI_1 VI_2 }\n%s }\n"
	)
	one := func(text string) string { return inInstance(1, "192.0.2.10", text) }
	two := func(text string) string { return inInstance(2, "192.0.2.11", text) }
	for name, c := range map[string]struct{ text, want string }{
		"reverse":            {scripts + one("track_script { s weight 20 reverse }"), `1: not process "x" -20`},
		"equal ones add up":  {scripts + one("track_script { s\nsame\ns }"), `1: process "x" 15`},
		"defined too late":   {one("track_script { s }") + scripts, ""},
		"weights of members": {scripts + fmt.Sprintf(group, "") + one("") + two("track_script { s }"), ""},
		"weights of a group": {scripts + fmt.Sprintf(group, "track_script { s }") + two("") + one(""), `1: process "x" 10`},
		"weights allowed":    {scripts + fmt.Sprintf(group, "sync_group_tracking_weight") + one("track_script { s }") + two("track_script { s }"), `1: process "x" 10`},
		"one router's link":  {one("track_interface { eth0\neth5 }") + two(""), `1: interface "eth5" 0`},
		"notify of a group":  {fmt.Sprintf(group, `notify "/opt/n a"`) + one("") + two(""), `1: ["n" "a" "GROUP" "G"] [] true`},
		"programs of one name": {one("notify_master /opt/up/run\nnotify_backup /opt/down/run"),
			"1: [\"run\"] [backup] false\n1: [\"run-2\"] [master] false"},
		"one route to a prefix":      {inInstance(1, "10.0.0.9/24\n10.0.0.8/24\n10.0.1.1/24 noprefixroute\n192.0.2.10/24", ""), "1: 10.0.0.0/24 dev eth0 src 10.0.0.9"},
		"a route by the virtual MAC": {one("use_vmac\nvirtual_routes { default6 dev vrrp.1 }"), "1: ::/0 dev eth0"},
		"rules count down": {one("virtual_rules { from 10.0.0.1 table 1\nfrom 10.0.0.2 table 2 }"),
			"1: from 10.0.0.1/32 table 1 priority 16384\n1: from 10.0.0.2/32 table 2 priority 16383"},
	} {
		t.Run(name, func(t *testing.T) { wantAttached(t, lossless(t, run(t, c.text)), "a", c.want) })
	}
}

func TestHostsWithDifferentScriptsShareAWrapper(t *testing.T) {
	result := lossless(t, runSite(t, twoGateways, tracking("nc -z 192.0.2.2 80", ""), tracking("nc -z 192.0.2.3 80", "")))
	wantAttached(t, result, "b", `1: program "s" 0`)
	result.WantFinding("2.conf:1", `write a script "s"`)
	wantAttached(t, lossless(t, runSite(t, twoGateways, tracking("pidof x", ""), tracking("/bin/killall -0 x", ""))), "b", `1: process "x" 0`)
}

func TestAFilesWeightIsExactForZeroAndOne(t *testing.T) {
	for weight, want := range map[string]string{"-20": `1: file "f" -20`, "20": `1: not file "f" 20`, "20 reverse": `1: file "f" -20`} {
		result := run(t, "track_file f { file /run/f }\n"+inInstance(1, "192.0.2.10", "track_file { f weight "+weight+" }"))
		wantAttached(t, result, "a", want)
		result.WantFinding("1.conf:3", "unsupported: f: the weight is not multiplied")
	}
}

func TestRoutedUnicastKeepsItsSourcesAndTheVIPsInterface(t *testing.T) {
	file := func(own, peer string) string {
		return "global_defs { default_interface eth4 }\nvrrp_instance v { virtual_router_id 1\nunicast_src_ip " + own + "\nunicast_peer { " + peer + " }\nvirtual_ipaddress { 192.0.2.10 } }"
	}
	result := lossless(t, runSite(t, []string{"a", "b"}, file("10.1.0.1", "10.2.0.1"), file("10.2.0.1", "10.1.0.1")))
	wantRouters(t, result, "a", "1 v2 eth4 priority=100 preempt=true unicast=true [{192.0.2.10 eth4}] [{b 10.2.0.1}]")
}

func TestConnectionSyncKeepsItsInterface(t *testing.T) {
	for _, text := range []string{"global_defs { lvs_sync_daemon eth1.7 VI_1 id 3 }\n" + inInstance(1, "192.0.2.10", ""), inInstance(1, "192.0.2.10", "lvs_sync_daemon_interface eth1.7")} {
		if got := lossless(t, run(t, text)).Plan("a").Gateway.SyncInterface; got != "eth1.7" {
			t.Errorf("got %q from:\n%s", got, text)
		}
	}
}

func TestLinesWithNoEffectAreNoLoss(t *testing.T) {
	const mail = "global_defs { notification_email { a@example.com }\nsmtp_server 127.0.0.1\nvrrp_garp_interval 0\nvrrp_gna_interval 0 }\n"
	plan := lossless(t, run(t, mail+"vrrp_script unused { script x }\n"+inInstance(1, "192.0.2.10", "state MASTER\npreempt_delay 5"))).Plan("a")
	if delay := plan.Routers[0].PreemptDelay; delay != 0 {
		t.Errorf("preemptDelay is %v", delay)
	}
	for _, cause := range []string{inInstance(1, "192.0.2.10", "smtp_alert"), inReal("TCP_CHECK { }")} {
		run(t, mail+cause).WantFinding("1.conf:2", "unsupported: smtp_server")
	}
}
