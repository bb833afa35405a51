//go:build kernel

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestAPushReachesTrafficByEveryMethodAndFamily(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.backend(1)
	s.backend(2)
	direct := s.front.NewHost("direct", "192.0.2.11/24", "2001:db8::11/64")
	direct.AcceptDirect("192.0.2.101", "2001:db8::101")
	direct.Serve("tcp", ":80")
	tunneled := s.front.NewHost("tunneled", "192.0.2.12/24", "2001:db8::12/64")
	tunneled.AcceptIPIP("192.0.2.102", "2001:db8::102")
	tunneled.Serve("tcp", ":80")
	const natService = `services: nat: {
		vip: "192.0.2.100, 2001:db8::100", scheduler: "rr"
		ports: {tcp: {port: 80, targetPort: 8080}, udp: {port: 80, targetPort: 8080, protocol: "udp"}}
		backends: {four: address: "10.1.0.%d", six: address: "fd00::%[1]d"}
	}`
	s.repository.write("nat", fmt.Sprintf(natService, 1))
	s.repository.push("others", `
		services: dr: {vip: "192.0.2.101, 2001:db8::101", method: "dr", ports: http: port: 80
			backends: {four: address: "192.0.2.11", six: address: "2001:db8::11"}}
		services: tunnel: {vip: "192.0.2.102, 2001:db8::102", method: "tunnel", ports: http: port: 80
			backends: {four: address: "192.0.2.12", six: address: "2001:db8::12"}}
		services: signalling: {vip: "192.0.2.103", ports: m3ua: {port: 2905, protocol: "sctp"}, backends: a: address: "10.1.0.1"}
		services: marked: {vip: "192.0.2.104", fwmark: 7, persistence: {timeout: "1m", prefixLength4: 24, prefixLength6: 64}
			backends: {four: address: "10.1.0.1", six: address: "fd00::1"}, families: ["ipv4"]}`)

	// The trial's probes would be counted too.
	s.start("--trial=off")
	expect(t, "the table", s.rules(), s.rendered())
	for address, name := range map[string]string{
		"192.0.2.100:80": "b1", "192.0.2.101:80": "direct", "192.0.2.102:80": "tunneled",
		"[2001:db8::100]:80": "b1", "[2001:db8::101]:80": "direct", "[2001:db8::102]:80": "tunneled",
	} {
		expectAnswers(t, s.client, "tcp", address, 1, name)
	}
	expectAnswers(t, s.client, "udp", web4, 1, "b1")
	s.awaitLog("net.ipv4.ip_forward: 0 -> 1", "net.ipv4.vs.expire_nodest_conn: 0 -> 1")

	commit := s.repository.push("nat", fmt.Sprintf(natService, 2))
	must(t, s.process.Signal(syscall.SIGHUP))
	s.awaitCommit(commit)
	expectAnswers(t, s.client, "tcp", web4, 2, "b2")
	expectAnswers(t, s.client, "tcp", "[2001:db8::100]:80", 2, "b2")
	s.awaitRules(s.rendered())

	lab.Eventually(t, func() error {
		if got := s.metric("service_connections_total", `service="nat"`, `frontend="tcp 192.0.2.100:80"`); got != 3 {
			return fmt.Errorf("%v connections counted, want 3", got)
		}
		return nil
	})
	if output := s.process.Output(); strings.Contains(output, token) {
		t.Errorf("the log has the token:\n%s", output)
	}
}

func TestEachChangedFieldIsOneEdit(t *testing.T) {
	t.Parallel()
	s := newSite(t, "http")
	s.repository.push("web", `services: web: {vip: "192.0.2.100", ports: dns: {port: 53, protocol: "udp"}, backends: a: address: "10.1.0.1"}`)
	s.start("--resync", "1s")

	for i, step := range []struct{ field, change string }{
		{`scheduler: "sh", schedulerFlags: ["sh-fallback"]`, "scheduler wlc -> sh"},
		{`schedulerFlags: ["sh-fallback", "sh-port"]`, "schedulerFlags sh-fallback -> sh-fallback+sh-port"},
		{`onePacket: true`, "onePacket unset -> true"},
		{`persistence: timeout: "1m"`, "persistence unset -> 60s per /32"},
		{`persistence: timeout: "2m"`, "-> 120s per /32"},
		{`persistence: prefixLength4: 24`, "-> 120s per /24"},
		{`backends: a: weight: 7`, "weight 10 -> 7"},
		{`backends: a: maxConnections: 90`, "maxConnections unset -> 90"},
		{`backends: a: minConnections: 9`, "minConnections unset -> 9"},
		{`method: "dr"`, "method nat -> dr"},
		{`method: "tunnel"`, "method dr -> tunnel"},
		{`tunnel: {type: "gue", port: 6080}`, "tunnel ipip -> gue port 6080"},
		{`tunnel: checksum: "remcsum"`, "-> gue port 6080 remcsum"},
	} {
		before := s.status().Counters.Writes
		s.repository.Write(fmt.Sprintf("layers/%d/change.cue", 20+i), "package topology\nservices: web: {"+step.field+"}\n")
		s.repository.Commit("Change one field")
		s.sync()
		s.awaitLog(step.change)
		expect(t, step.field+": writes", s.status().Counters.Writes-before, 1)
	}
	expect(t, "the table", s.rules(), s.rendered())
	expect(t, "the next diff", s.once("--dry-run").exits(0).stdout, "")
	expect(t, "drift", s.status().Counters.Drift, 0)
	if log := s.process.Output(); strings.Contains(log, "delete ") {
		t.Errorf("something was deleted:\n%s", log)
	}
}

func TestOnceConvergesAndADryRunOnlyTells(t *testing.T) {
	t.Parallel()
	s := newSite(t, "ssh")
	s.repository.push("web", service("web", 100, 1))
	s.stateDir = filepath.Join(s.stateDir, "new")

	s.once("--dry-run").exits(0, "add service tcp 192.0.2.100:80", "add destination 10.1.0.1:8080", "add address 192.0.2.100/32 to eth0")
	expect(t, "the table after a dry run", s.rules(), "")
	if _, err := os.Stat(s.stateDir); !os.IsNotExist(err) || s.Holds(vip) {
		t.Fatalf("the dry run left something behind: %v", err)
	}
	s.once("--sysctls", "report").exits(0, "sysctl net.ipv4.ip_forward should be 1")
	expect(t, "the table", s.rules(), s.rendered())
	expect(t, "forwarding", s.Run("cat", "/proc/sys/net/ipv4/ip_forward"), "0\n")

	t.Log("failed operations are all reported, and do not stop the others")
	s.flags = append(s.flags, "--trial=off")
	s.repository.push("web", service("web", 100, 2)+`services: web: backends: {x: address: "10.1.0.255", y: address: "192.0.2.255"}`)
	s.once().exits(1, "add destination 10.1.0.255:8080", "add destination 192.0.2.255:8080")
	expect(t, "the table", s.rules(), "-A -t 192.0.2.100:80 -s wlc\n-a -t 192.0.2.100:80 -r 10.1.0.2:8080 -m -w 10\n")

	t.Log("while they keep failing, the agent still knows what the table holds")
	s.start()
	s.drain(model.DrainCommand, "web", "b2")
	expect(t, "the weights", s.weights(), "10.1.0.2=0")
	s.drain(model.UndrainCommand, "web", "b2")
	expect(t, "the weights", s.weights(), "10.1.0.2=10")
	now := s.status()
	expect(t, "failures, writes and drift", [3]uint64{uint64(len(now.Failures)), now.Counters.Writes, now.Counters.Drift}, [3]uint64{2, 2, 0})
}
