package keepalived

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

func wantRouters(t *testing.T, result *importtest.Result, host string, want ...string) {
	t.Helper()
	var got []string
	plan := result.Plan(host)
	for _, r := range plan.Routers {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%d v%d %s priority=%d preempt=%t unicast=%t %v %v %s%s",
			r.VRID, r.Version, r.Interface, plan.PriorityOf(&r), r.Preempt, r.Unicast, r.VIPs, r.Peers, r.SyncGroup, r.PasswordFile)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("routers of %s (-want +got):\n%s", host, diff)
	}
}

func TestAMasterAndItsBackupBecomeOnePool(t *testing.T) {
	const password = "authentication { auth_type PASS\nauth_pass hunter2 }"
	services := inReal("") + strings.Replace(inReal("weight 3"), " 80 ", " 81 ", 1)
	master := inInstance(51, "192.0.2.10\n192.0.2.11", "priority 150\nnopreempt\n"+password) + services
	backup := strings.NewReplacer("VI_51", "other", "eth0", "ens3").Replace(inInstance(51, "192.0.2.11\n192.0.2.10", password)) + services
	result := runSite(t, twoGateways, master, backup)
	wantRouters(t, result, "a", "51 v2 eth0 priority=150 preempt=false unicast=false [{192.0.2.10 eth0} {192.0.2.11 eth0}] [{b 192.0.2.3}] /etc/vipsmith/site.password")
	wantRouters(t, result, "b", "51 v2 ens3 priority=100 preempt=false unicast=false [{192.0.2.10 ens3} {192.0.2.11 ens3}] [{a 192.0.2.2}] /etc/vipsmith/site.password")
	if result.RefuseLosses(); strings.Contains(result.CUE()+result.String(), "hunter2") {
		t.Error("the password is printed")
	}
}

func TestOneFileServesSeveralHosts(t *testing.T) {
	text := inInstance(1, "192.0.2.10", "@a priority 120\n@a unicast_src_ip 192.0.2.2\n@b unicast_src_ip 192.0.2.3\n"+
		"unicast_peer {\n@^a 192.0.2.2\n@^b 192.0.2.3\n192.0.2.4\n}")
	result := runSite(t, []string{"a", "b"}, text)
	wantRouters(t, result, "a", "1 v2 eth0 priority=120 preempt=true unicast=true [{192.0.2.10 eth0}] [{b 192.0.2.3} { 192.0.2.4}]")
	wantRouters(t, result, "b", "1 v2 eth0 priority=100 preempt=true unicast=true [{192.0.2.10 eth0}] [{a 192.0.2.2} { 192.0.2.4}]")
}

func TestAFileThatGivesItsAddressNeedsNoFlag(t *testing.T) {
	result := runSite(t, nil, "global_defs { router_id lb1 }\n"+inInstance(1, "192.0.2.10", "mcast_src_ip 192.0.2.2"))
	wantRouters(t, result, "lb1", "1 v2 eth0 priority=100 preempt=true unicast=false [{192.0.2.10 eth0}] []")
}

func TestWithoutAddressesTheServicesStillImport(t *testing.T) {
	result := runSite(t, nil, inInstance(1, "192.0.2.10", "")+inReal(""))
	result.WantTable("any", "-A -t 192.0.2.10:80 -s wlc\n-a -t 192.0.2.10:80 -r 10.0.0.1:8080 -m -w 1")
	result.WantFinding("1.conf:1", "--gateway")
}

func TestInterfacesAndFamiliesMayShareAVRID(t *testing.T) {
	other := func(name, link, vips string) string {
		return strings.NewReplacer("VI_1", name, "eth0", link).Replace(inInstance(1, vips, ""))
	}
	result := run(t, "vrrp_sync_group G { group {\nVI_1\ninside\n}\ntrack_interface { eth7 } }\n"+
		inInstance(1, "192.0.2.10 dev lo", "state MASTER\nnopreempt")+other("inside", "eth1", "10.0.0.254")+other("six", "eth0", "2001:db8::1")+
		"static_ipaddress { 198.51.100.1/32 dev lo }")
	wantRouters(t, result, "a",
		"1 v3 eth0 priority=100 preempt=true unicast=false [{2001:db8::1 eth0}] []",
		"1 v2 eth1 priority=100 preempt=true unicast=false [{10.0.0.254 eth1}] [] G",
		"1 v2 eth0 priority=100 preempt=true unicast=false [{192.0.2.10 lo}] [] G")
	if plan := result.Plan("a"); fmt.Sprint(plan.Addresses, plan.Gateway.Track) != "[{198.51.100.1 lo}] []" {
		t.Errorf("got %v and %v", plan.Addresses, plan.Gateway.Track)
	}
	wantAttached(t, result, "a", `1: interface "eth7" 0`)
}

func TestOutsideAPoolEachHostKeepsItsOwnTable(t *testing.T) {
	result := runSite(t, twoGateways, inReal("weight 1"), inReal("weight 2"))
	result.WantTable("a", "-A -t 192.0.2.10:80 -s wlc\n-a -t 192.0.2.10:80 -r 10.0.0.1:8080 -m -w 1")
	result.WantTable("b", "-A -t 192.0.2.10:80 -s wlc\n-a -t 192.0.2.10:80 -r 10.0.0.1:8080 -m -w 2")
}

func TestWhatHostsDisagreeOnIsALoss(t *testing.T) {
	router := inInstance(1, "192.0.2.10", "")
	for want, files := range map[string][]string{
		"virtual server differs":            {router + inReal("weight 1"), router + inReal("weight 2")},
		"only some of the files":            {router, router + inReal("")},
		"settings or VIPs differ":           {inInstance(1, "192.0.2.10", "priority 200\nadvert_int 2"), router},
		"another VRID":                      {router, inInstance(2, "192.0.2.10", "")},
		"only some of the files have this,": {router, inInstance(1, "192.0.2.10", "notify /opt/n")},
		"this differs from host":            {tracking("pidof x", "weight 1"), tracking("pidof x", "weight 2")},
		"one priority in a sync group":      {router, router + inInstance(2, "192.0.2.11", "priority 200") + "vrrp_sync_group G { group { VI_1 VI_2 } }"},
	} {
		result := runSite(t, twoGateways, files...)
		result.Plan("b")
		result.RefuseLosses()
		result.WantError("2.conf", want)
	}
}

func TestParseGatewayRefusesWhatItCannotUse(t *testing.T) {
	for _, text := range []string{"", "192.0.2.2", "=192.0.2.2", "a b=192.0.2.2", "a=host", "a=192.0.2.2,192.0.2.3"} {
		if _, err := ParseGateway(text); err == nil {
			t.Errorf("%q passes", text)
		}
	}
}

func TestAGatewaysOwnAddressStaysOutOfThePool(t *testing.T) {
	service := strings.Replace(inReal(""), "192.0.2.10", "192.0.2.2", 1)
	for name, c := range map[string]struct {
		text, place string
		routers     []string
	}{
		"alone":  {inInstance(1, "192.0.2.2", ""), "2.conf:5", nil},
		"static": {"static_ipaddress { 192.0.2.2/32 }\n", "2.conf:1", nil},
		"beside a VIP": {inInstance(1, "192.0.2.2\n192.0.2.30", ""), "2.conf:5",
			[]string{"1 v2 eth0 priority=100 preempt=true unicast=false [{192.0.2.30 eth0}] [{b 192.0.2.3}]"}},
	} {
		t.Run(name, func(t *testing.T) {
			result := runSite(t, twoGateways, c.text+service, c.text+service)
			result.WantFinding(c.place, "unsupported: 192.0.2.2")
			result.WantTable("a", "-A -t 192.0.2.2:80 -s wlc\n-a -t 192.0.2.2:80 -r 10.0.0.1:8080 -m -w 1")
			wantRouters(t, result, "a", c.routers...)
		})
	}
}
