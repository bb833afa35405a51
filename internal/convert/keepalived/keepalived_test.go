package keepalived

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

func TestTheTableIsTheOneThatKeepalivedLoads(t *testing.T) {
	configuration, rules := importtest.File(t, "testdata/table.conf").Text, importtest.File(t, "testdata/table.rules").Text
	run(t, configuration).WantTable("a", rules)
	runSite(t, nil, configuration).WantTable("any", rules)
}

func TestGroupsMarksAndParametersFollowTheManual(t *testing.T) {
	run(t, importtest.File(t, "testdata/manual.conf").Text).WantTable("a", importtest.File(t, "testdata/manual.rules").Text)
}

func TestPublicFilesImport(t *testing.T) {
	for _, file := range importtest.PublicFiles(t, "keepalived") {
		t.Run(file.Name, func(t *testing.T) {
			if result := run(t, file.Text); file.Name == "monalive-dialect.conf" {
				result.WantError("1.conf", "never closed")
			} else if plan := result.Plan("a"); len(plan.Services)+len(plan.Routers) == 0 {
				t.Error("the plan is empty")
			}
		})
	}
}

func TestMessyFilesImportAsCleanOnes(t *testing.T) {
	clean := importtest.File(t, "testdata/table.conf").Text + importtest.File(t, "testdata/manual.conf").Text
	want := run(t, clean).CUE()
	for name, messy := range map[string]string{
		"windows":  "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"tabs":     strings.ReplaceAll(clean, " ", "\t"),
		"comments": "! caf\xe9 {\n" + strings.ReplaceAll(clean, "{\n", "{# \xff \" }\n"),
		"case":     strings.NewReplacer("TCP", "Tcp", "db8", "DB8").Replace(clean),
	} {
		if diff := cmp.Diff(want, run(t, messy).CUE()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestBadInputNamesItsLine(t *testing.T) {
	for _, c := range []struct{ text, place, want string }{
		{"\nvirtual_server 192.0.2.1 80 {\n", "1.conf:2", "never closed"},
		{"a {\n  b {\n    c\n}\n", "1.conf:1", "1.conf:2:3: by the indentation"},
		{"a {\n}\n}\n", "1.conf:3", "closes no block"},
		{"a { }\n{\n}\n", "1.conf:2", "follows no keyword"},
		{inVirtual("real_server {{ item }} 80 { }"), "1.conf:2", "placeholder"},
		{inVirtual("real_server ${RS1} 80 { }"), "1.conf:2", `"${RS1}" is not an IP address`},
		{inVirtual("real_server 10.0.0.1:80 { }"), "1.conf:2", "port after a space"},
		{inVirtual("real_server 10.0.0.1 http { }"), "1.conf:2", "not a port"},
		{inInstance(1, "<VIP>", ""), "1.conf:5", "not an IP address"},
		{inInstance(256, "192.0.2.10", ""), "1.conf:3", "virtual_router_id"},
		{"virtual_server group none {\nreal_server 10.0.0.1 { }\n}", "1.conf:1", "no virtual_server_group"},
		{"virtual_server_group g {\n192.0.2.9-1 80\n}", "1.conf:2", "not an IP address"},
		{"virtual_server_group g {\n2001:db8::/64 80\n}", "1.conf:2", "more than"},
		{"include loop.conf", "loop.conf:2", "leads back"},
		{"\ninclude absent.conf", "1.conf:2", "no file"},
		{"$A=${A}\n$A", "1.conf:2", "refers to itself"},
		{"$A=${A}${A}${A}\n$A", "1.conf:2", "grows past"},
		{"~SEQ(A, 1, 0, 5) x", "1.conf:1", "no values"},
	} {
		run(t, c.text).WantError(c.place, c.want)
	}
}

func TestWhatIsLeftOutIsReportedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"global_defs {\nrouter_id lb\n}":                   "ignored: router_id",
		"\nvirtual_server_group unused {\n192.0.2.1 80\n}": "ignored: virtual_server_group",
		"\nvrrp_script s {\nscript x\n}":                   "ignored: vrrp_script (to line 4)",
		"\nstatic_routes {\nx\n}":                          "unsupported: static_routes (to line 4)",
		inReal("TCP_CHECK { nb_get_retry 3 }"):             "ignored: nb_get_retry",
		inVirtual("real_server 10.0.0.1 { TCP_CHECK { } }\nreal_server 10.0.0.2 { inhibit_on_failure\nTCP_CHECK { } }"): "unsupported: a service has one onDown",
		inInstance(1, "192.0.2.10", "use_vmac v0 02:00:00:00:00"):                                                       "unsupported: use_vmac",
		inInstance(1, "192.0.2.10", "virtual_routes { blackhole 10.0.0.0/8 }"):                                          `unsupported: blackhole: a host route cannot have "blackhole"`,
		inInstance(1, "192.0.2.10", "virtual_routes { default dev eth0 table isp }"):                                    `unsupported: default: a host route cannot have "isp"`,
		inInstance(1, "192.0.2.10", "virtual_rules { fwmark 1 table 2 }"):                                               `unsupported: fwmark: a host rule cannot have "fwmark"`,
		"\ninclude none/*":                              "unsupported: include",
		"\n@b net_namespace b":                          "ignored: this line is not for",
		"static_ipaddress {\n192.0.2.2/24\n}":           "unsupported: 192.0.2.2/24",
		inVirtual("real_server 10.0.0.1 80"):            "unsupported: real_server has no block",
		inReal("TCP_CHECK { connect_port 81 retry 3 }"): "unsupported: only the first 2 words",
		inReal("made_up 1"):                             "unsupported: made_up",
		inReal("weight 1\nweight 2"):                    "ignored: weight: line 3",
		inReal("lvs_method FNAT"):                       `unsupported: lvs_method: "FNAT"`,
		inReal("TCP_CHECK { } PING_CHECK { }"):          "unsupported: PING_CHECK",
		inReal("TCP_CHECK { connect_ip 10.9.9.9 }"):     "unsupported: connect_ip",
		inReal("HTTP_GET { url { digest 00 } }"):        "unsupported: digest",
		inReal(`HTTP_GET { url { regex "(?!x)" } }`):    "unsupported: regex",
		inReal("UDP_CHECK { payload ff }"):              "unsupported: UDP_CHECK",
		inInstance(1, "192.0.2.10", "priority 255"):     "unsupported: priority",
		inInstance(1, "192.0.2.10", "advert_int 0.2"):   "unsupported: advert_int",
	} {
		result := run(t, text)
		result.Plan("a")
		result.WantFinding("1.conf:2", "warning: "+want)
	}
}

func TestIncludesAreRelativeToTheirFile(t *testing.T) {
	result := run(t, inVirtual("include conf.d/{a,b}.conf"))
	result.WantTable("a", `-A -t 192.0.2.10:80 -s wlc
		-a -t 192.0.2.10:80 -r 10.0.0.1:80 -m -w 1
		-a -t 192.0.2.10:80 -r 10.0.0.2:80 -m -w 1
		-a -t 192.0.2.10:80 -r 10.0.0.3:80 -m -w 1`)
	result.WantFinding("conf.d/deeper/c:2", "notify_up")
}

func TestFromDiskTakesOnlyWhatKeepalivedWould(t *testing.T) {
	root := filepath.Join(t.TempDir(), "copy[1]")
	dir := filepath.Join(root, "etc")
	if err := os.MkdirAll(filepath.Join(dir, "directory"), 0o777); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a.conf", ".a.conf.swp"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	for _, pattern := range []string{"*", "/etc/*"} {
		files, err := FromDisk(root)(filepath.Join(dir, "main.conf"), pattern)
		if err != nil || len(files) != 1 || files[0].Text != "a.conf" {
			t.Errorf("%s gives %v, %v", pattern, files, err)
		}
	}
}

func FuzzImport(f *testing.F) {
	f.Add(importtest.File(f, "testdata/table.conf").Text)
	f.Add(importtest.File(f, "testdata/manual.conf").Text)
	f.Add(inVirtual("include conf.d/*"))
	f.Add(inInstance(1, "192.0.2.10/24 dev eth1", "authentication { auth_type PASS\nauth_pass x }\nunicast_peer { 192.0.2.9 }") + inReal(""))
	f.Add(importtest.File(f, "testdata/pairs/mixed.conf").Text)
	f.Add(importtest.File(f, "testdata/pairs/router.conf").Text)
	for script := range scriptCases {
		f.Add(tracking(script, "weight 2"))
	}
	for check := range checkCases {
		f.Add(inReal(check))
	}
	f.Fuzz(func(t *testing.T, text string) {
		run(t, text).WantValidOrDiagnosed()
		runSite(t, nil, text).WantValidOrDiagnosed()
	})
}
