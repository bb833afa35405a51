package keepalived

import (
	"cmp"
	"reflect"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

const second = topology.Duration(time.Second)

// checkCases leave out the timing where it is keepalived's default.
var checkCases = map[string]topology.Check{
	"TCP_CHECK { }":                                   {Type: "tcp"},
	"TCP_CHECK { connect_port 8080 }":                 {Type: "tcp"},
	"PING_CHECK { }":                                  {Type: "ping"},
	"SMTP_CHECK { connect_port 25 }":                  {Type: "tcp", Port: 25, Expect: "^220"},
	"DNS_CHECK { name example.com }":                  {Type: "dns", Query: "example.com", Fall: 4},
	"SSL_GET { url { path /a } }":                     {Type: "https", Path: "/a", Insecure: true},
	"lvs_method DR\nTCP_CHECK { }":                    {Type: "tcp", Port: 8080},
	"UDP_CHECK { payload 68 69 a\nrequire_reply 2e }": {Type: "udp", Send: "hi\n", Expect: `^\.`},

	"delay_loop 2.5\nretry 7\nTCP_CHECK { nb_get_retry 3\nconnect_timeout 1 }": {Type: "tcp", Interval: 5 * second / 2, Timeout: second, Fall: 8},
	"HTTP_GET { url { path /a }\nnb_get_retry 3\ndelay_before_retry 7 }":       {Type: "http", Path: "/a", Fall: 4, RetryDelay: 7 * second},
	"HTTP_GET { url { digest 444BCB3A3FCF8389296C49467F27E1D6 }\nurl { path /b\nstatus_code 204 } }": {
		Type: "http", Path: "/", Digest: "444bcb3a3fcf8389296c49467f27e1d6", Requests: []topology.Request{{Path: "/b", Status: []int{204}}},
	},
	"virtualhost a.example\nHTTP_GET { url { status_code 200-202 301\nregex \"\\\\d{2}#\"\nregex_options caseless } }": {
		Type: "http", Path: "/", Host: "a.example", Status: []int{200, 201, 202, 301}, Expect: `(?i)\d{2}#`,
	},
	"HTTP_GET { url { status_code 200-299 } }": {Type: "http", Path: "/"},
	`MISC_CHECK { misc_path "/bin/probe 'a b' \\\\(x) \"" }`: {
		Type: "exec", Command: []string{"/bin/probe", "a b", `\(x)`, ""}, Timeout: 60 * second, Fall: 1,
	},
}

func TestChecksKeepTheirMeaning(t *testing.T) {
	for text, want := range checkCases {
		want.Interval, want.Timeout = cmp.Or(want.Interval, 60*second), cmp.Or(want.Timeout, 5*second)
		want.Rise, want.Fall = 1, cmp.Or(want.Fall, 2)
		want.RetryDelay = cmp.Or(want.RetryDelay, map[string]topology.Duration{"tcp": second, "ping": second, "udp": second, "http": 3 * second, "https": 3 * second}[want.Type])
		service := run(t, inReal(text)).Plan("a").Services[0]
		if got := service.CheckOf(&service.Backends[0]); got == nil || !reflect.DeepEqual(*got, want) {
			t.Errorf("%s:\n got %+v\nwant %+v", text, got, want)
		}
	}
}

func TestAFailedServersConnectionsCloseUnlessItIsInhibited(t *testing.T) {
	const checked = "real_server 10.0.0.1 { TCP_CHECK { }\n"
	for text, want := range map[string]bool{
		checked + "}": true, "real_server 10.0.0.1 { }": false, checked + "inhibit_on_failure }": false,
		"inhibit_on_failure\n" + checked + "}": false, "inhibit_on_failure\n" + checked + "inhibit_on_failure false }": true,
	} {
		if got := lossless(t, run(t, inVirtual(text))).Plan("a").Services[0].CloseOnDown; got != want {
			t.Errorf("%s: closeOnDown is %t", text, got)
		}
	}
}

func TestEachServerKeepsItsOwnCheckOnEachPort(t *testing.T) {
	const both = "real_server 10.0.0.1 { TCP_CHECK { } }\nreal_server 10.0.0.2 { TCP_CHECK { } }\nsorry_server 10.0.0.9\n}\n"
	plan := run(t, "virtual_server 192.0.2.10 1 {\n"+both+"virtual_server 192.0.2.10 2 {\nretry 5\n"+both+
		"virtual_server 192.0.2.10 3 {\nreal_server 10.0.0.1 { }\nreal_server 10.0.0.2 { TCP_CHECK { } }\nsorry_server 10.0.0.9\n}").Plan("a")
	var falls []int
	for _, service := range plan.Services {
		for i := range service.Backends {
			falls = append(falls, cmp.Or(service.CheckOf(&service.Backends[i]), &topology.Check{}).Fall)
		}
	}
	if want := []int{2, 2, 0, 6, 6, 0, 0, 2, 0}; !reflect.DeepEqual(falls, want) {
		t.Errorf("got %v, want %v", falls, want)
	}
}
