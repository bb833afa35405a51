package ipvsadm

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

func run(t testing.TB, text string) *importtest.Result {
	return importtest.Run(t, func(report *draft.Report) *draft.Node {
		return Import([]draft.File{draft.NewFile("rules", []byte(text))}, report)
	})
}

func TestARestoreFileGivesTheTableThatIPVSAdmLoads(t *testing.T) {
	saved := importtest.File(t, "testdata/saved.rules").Text
	run(t, importtest.File(t, "testdata/restore.rules").Text).WantTable("any", saved)
	run(t, saved).WantTable("any", saved)
}

func TestMarksIPv6AndShortSpellings(t *testing.T) {
	run(t, `-A --sctp-service [2001:db8::1]:5060 --scheduler=wrr --persistent=60 --netmask 64
		-a --sctp-service [2001:db8::1]:5060 -r 10.0.0.1 -i -w3
		-A -f 7 -p 300 -M 255.255.255.0
		-a -f 7 -r 10.0.0.1
		-A -f 7 -6 -s rr -b flag-3
		-At 192.0.2.9:80
		-D -t 192.0.2.9:80`,
	).WantTable("any", `-A --sctp-service [2001:db8::1]:5060 -s wrr -p 60 -M 64
		-a --sctp-service [2001:db8::1]:5060 -r 10.0.0.1:5060 -i -w 3 --tun-type ipip
		-A -f 7 -s wlc -p 300 -M 255.255.255.0
		-a -f 7 -r 10.0.0.1:0 -g -w 1
		-A -f 7 -6 -s rr -b flag-3`)
}

func TestPublicTablesRoundTrip(t *testing.T) {
	for _, file := range importtest.PublicFiles(t, "ipvsadm") {
		run(t, file.Text).WantTable("any", file.Text)
	}
}

// The choices are few, so that ports and VIPs often agree, or nearly do.
func TestAnyTableRoundTrips(t *testing.T) {
	frontends := []string{"-t 192.0.2.1:80", "-u 192.0.2.1:80", "-t 192.0.2.1:443", "-t 192.0.2.2:80", "-t 192.0.2.2:443", "-f 1", "-f -2"}
	servers := []string{"10.0.0.1:80", "10.0.0.1:443", "10.0.0.2:80", "10.0.0.2:443", "10.0.0.3:80"}
	rapid.Check(t, func(random *rapid.T) {
		var rules strings.Builder
		for _, frontend := range rapid.SliceOfDistinct(rapid.SampledFrom(frontends), rapid.ID).Draw(random, "frontends") {
			fmt.Fprintln(&rules, "-A", frontend, rapid.SampledFrom([]string{"-s wlc", "-s wlc", "-s rr -p 300"}).Draw(random, "scheduling"))
			for _, server := range rapid.SliceOfNDistinct(rapid.SampledFrom(servers), 0, 3, rapid.ID).Draw(random, "servers") {
				fmt.Fprintln(&rules, "-a", frontend, "-r", server, rapid.SampledFrom([]string{"-m -w 1", "-m -w 1", "-m -w 10", "-g -w 1"}).Draw(random, "forwarding"))
			}
		}
		run(t, rules.String()).WantTable("any", rules.String())
	})
}

func TestThresholdsSurvive(t *testing.T) {
	got := run(t, "-A -f 1\n-a -f 1 -r 10.0.0.1 -x 100 -y 50").Plan("any").Table()[0].Destinations[0]
	if got.MaxConnections != 100 || got.MinConnections != 50 {
		t.Errorf("got %+v", got)
	}
}

func TestMessyFilesImportAsCleanOnes(t *testing.T) {
	const clean = "-A -t [2001:db8::a]:80 -s rr\n-a -t [2001:db8::a]:80 -r [2001:db8::b]:80 -m\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00"
	want := run(t, clean).CUE()
	for _, messy := range []string{
		"\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, " ", "\t"), utf16,
		"# caf\xe9\n" + strings.ReplaceAll(clean, "\n", " # \xff\n\n"), strings.NewReplacer("db8::a", "DB8::A", "rr", "RR").Replace(clean),
		strings.ReplaceAll(clean, "-A", "sudo /sbin/ipvsadm -A"),
	} {
		if got := run(t, messy).CUE(); got != want {
			t.Errorf("%q gives:\n%s", messy, got)
		}
	}
}

const firstRule = "-A -t 192.0.2.1:80\n"

func TestBadRulesNameTheirLine(t *testing.T) {
	for rule, want := range map[string]string{
		"-A -t lb.example.com:http":               "with -n",
		"-a -t 192.0.2.1:80 -r web1:80":           "with -n",
		"-A -t 192.0.2.1:nosuchport":              "not a port",
		"-A -t 192.0.2.1:65536":                   "not a port",
		"-A -t":                                   "needs a value",
		"-A -t 192.0.2.1:80 -s rr":                "added twice",
		"-A -t 192.0.2.1:81 -s fastest":           "not a scheduler",
		"-A -t 192.0.2.1:81 -s rr -b sh-port":     "no flag",
		"-A -t 192.0.2.1:81 -o":                   "needs UDP",
		"-A -t 192.0.2.1:81 -w 1":                 "no meaning",
		"-A -t 192.0.2.1:81 --fast":               "no option",
		"-A -f 0":                                 "cannot be 0",
		"-a -t 192.0.2.1:81 -r 10.0.0.1":          "no earlier rule",
		"-e -t 192.0.2.1:80 -r 10.0.0.1":          "no earlier rule",
		"-a -t 192.0.2.1:80 -r 10.0.0.1 -g -m":    "cannot follow",
		"-a -t 192.0.2.1:80 -r 10.0.0.1 -w -1":    "not valid",
		"-a -t 192.0.2.1:80 -r [2001:db8::1] -m":  "only a tunnel",
		"-t 192.0.2.1:81":                         "no command",
		"VIP=192.0.2.1":                           "script",
		"IP Virtual Server version 1.2.1 (size=)": "-Sn",
		"\x00": "not text",
	} {
		run(t, firstRule+rule).WantError("rules:2", want)
	}
}

func TestLossesNameTheirLine(t *testing.T) {
	for rule, want := range map[string]string{
		"-A -t 192.0.2.2:0 -p":                    "a service on every port",
		"-A -u 192.0.2.2:5060 -p --pe sip":        "persistence engine",
		"-A -t 192.0.2.2:80 -p -M 255.0.255.0":    "netmask",
		"-A -t 192.0.2.2:80 -s mh -b":             "ipvsadm saved no name",
		"-a -t 192.0.2.1:80 -r 10.0.0.1 -w 70000": "weight 70000",
		"-a -t 192.0.2.1:80 -r 10.0.0.1 -y 5":     "a lower threshold",
		"--set 900 120 300":                       "--set",
	} {
		result := run(t, firstRule+rule)
		result.Plan("any")
		result.RefuseLosses()
		result.WantError("rules:2", "unsupported: "+want)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(importtest.File(f, "testdata/restore.rules").Text)
	f.Add(firstRule + "-a -t 192.0.2.1:80 -r 10.0.0.1:0 -m -w 70000")
	f.Fuzz(func(t *testing.T, text string) { run(t, text).WantValidOrDiagnosed() })
}
