package openyurt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
)

// run takes one object for each line.
func run(t testing.TB, objects ...string) *importtest.Result {
	return runText(t, "items: ["+strings.Join(objects, ",\n")+"]")
}

func runText(t testing.TB, text string) *importtest.Result {
	return importtest.Run(t, func(report *draft.Report) *draft.Node {
		return Import([]draft.File{draft.NewFile("in.yaml", []byte(text))}, report)
	})
}

func nodePool(name, labels, addresses string) string {
	return fmt.Sprintf(`{kind: NodePool, metadata: {name: %s, labels: {%s}, annotations: {%s: %q}}}`, name, labels, addressesKey, addresses)
}

func balancer(name, selector, vip string, port int) string {
	return fmt.Sprintf(`{kind: Service, metadata: {name: %s, annotations: {%s: %q, %s: %q}}, spec: {loadBalancerClass: %s, ports: [{port: %d}]}}`,
		name, selectorKey, selector, vipKey, vip, balancerClass, port)
}

func poolService(service, pool, vrid, vips string) string {
	return fmt.Sprintf(`{kind: PoolService, metadata: {name: %s-%s, labels: {%s: %[1]s, %[4]s: %[2]s}, annotations: {%[5]s: %q, %s: %q}}, spec: {loadBalancerClass: %s}}`,
		service, pool, serviceNameKey, poolNameKey, vridKey, vrid, desiredVIPsKey, vips, balancerClass)
}

var east = nodePool("east", "tier: edge", "192.0.2.10-192.0.2.20")

func wantPins(t *testing.T, result *importtest.Result, want ...string) {
	t.Helper()
	var got []string
	for _, s := range fleettest.Topology(t, result.CUE()).Services {
		got = append(got, fmt.Sprint(s.Name, " ", s.Pool.Name, " ", s.Pins, " ", s.VRID))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("pins (-want +got):\n%s", diff)
	}
}

func TestValidValuesAreKeptInEachPool(t *testing.T) {
	result := run(t, east, nodePool("west", "tier: edge", "192.0.2.0/24"), balancer("web", "tier=edge", "", 80),
		poolService("web", "east", "7", "192.0.2.10,192.0.2.11"), poolService("web", "west", "7", "192.0.2.10"))
	result.RefuseLosses()
	wantPins(t, result, "web east [192.0.2.10 192.0.2.11] 7", "web west [192.0.2.10] 7")
}

func TestBadVRIDsAreLeftToTheLock(t *testing.T) {
	for _, vrid := range []string{"", "0", "256", "-1", "seven", "7"} {
		result := run(t, poolService("b", "east", vrid, "192.0.2.11"), poolService("a", "east", "7", "192.0.2.10"),
			east, balancer("a", "", "", 80), balancer("b", "", "", 80))
		wantPins(t, result, "a east [192.0.2.10] 7", "b east [192.0.2.11] 0")
		result.WantFinding("in.yaml:1", "vipsmith lock")
	}
}

func TestVIPsMustBeInThePoolAndFree(t *testing.T) {
	result := run(t, east, balancer("a", "", "", 80), balancer("b", "", "", 80), balancer("c", "", "", 443), balancer("d", "", "", 80),
		poolService("a", "east", "1", "192.0.2.10"), poolService("b", "east", "2", "192.0.2.10"),
		poolService("c", "east", "3", "192.0.2.10"), poolService("d", "east", "4", "192.0.2.20"))
	wantPins(t, result, "a east [192.0.2.10] 1", "b east [] 2", "c east [192.0.2.10] 0", "d east [] 4")
	result.WantFinding("in.yaml:7", "already serves")
	result.WantFinding("in.yaml:8", "shares a VIP")
	result.WantFinding("in.yaml:9", "not an address of pool")
}

func TestAServiceKeepsItsPoolsWhereBuiltInLabelsWouldChangeThem(t *testing.T) {
	result := run(t, east, nodePool("west", "name: east", "198.51.100.0/24"), balancer("web", "name=east", "198.51.100.1-198.51.100.3", 80))
	wantPins(t, result, "web west [198.51.100.1 198.51.100.2] 0")
}

func TestTheEdgeAgentsFieldsCountToo(t *testing.T) {
	placed := strings.NewReplacer("labels: {", "labels: {"+vridKey+": '9', ", "spec:", "status: {loadBalancer: {ingress: [{ip: 192.0.2.12}]}}, spec:").
		Replace(poolService("web", "east", "", ""))
	wantPins(t, runText(t, "\uFEFF# caf\xe9\r\n"+east+"\r\n---\r\n"+placed+"\r\n---\r\n"), "web east [192.0.2.12] 9")
}

func TestBadInputNamesItsLine(t *testing.T) {
	for object, want := range map[string]string{
		nodePool("west", "", "192.168.0.1-168.0.3"):            "168.0.3",
		balancer("web", "tier=edge", "192.0.2.10-168.0.3", 80): "168.0.3",
		balancer("web", "tier=(", "", 80):                      "not a label selector",
		balancer("web", "tier=edge", "", 70000):                "not a port",
		east:                                                   "given twice",
		"text":                                                 "not a Kubernetes object",
		"{a: @}":                                               "not YAML",
	} {
		run(t, east, object).WantError("in.yaml:2", want)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(strings.Join([]string{east, balancer("web", "tier=edge", "192.0.2.11", 80), poolService("web", "east", "7", "192.0.2.10")}, "\n---\n"))
	f.Fuzz(func(t *testing.T, text string) { runText(t, text).WantValidOrDiagnosed() })
}
