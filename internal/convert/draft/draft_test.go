package draft_test

import (
	"net/netip"
	"testing"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/importtest"
	"github.com/vipsmith/vipsmith/topology"
)

func TestForeignNamesStayText(t *testing.T) {
	names := []string{"int", "string", "if", "true", "_hidden", "#Definition", `"}\(1+1)`, "// no comment", "backends", "é"}
	at := topology.StartOf("foreign")
	var backends []*draft.Node
	for _, name := range names {
		backends = append(backends, draft.Object(name, at, draft.Text("address", "10.0.0.1"), draft.Number("weight", 3)))
	}
	document := draft.Object("", at, draft.Section("services", draft.Object("int", at, draft.Number("fwmark", 1), draft.Section("backends", backends...))))
	weights := map[string]uint32{}
	for _, backend := range importtest.Run(t, func(*draft.Report) *draft.Node { return document }).Plan("any").Services[0].Backends {
		weights[backend.Name] = backend.Weight
	}
	for _, name := range names {
		if weights[name] != 3 {
			t.Errorf("backend %q is not in %v", name, weights)
		}
	}
}

func TestNamesAreValidAndDistinct(t *testing.T) {
	names := draft.Names{}
	for _, c := range [][2]string{{"web-2", "web-2"}, {"web", "web"}, {"Web", "Web-3"}, {"_a b.", "a-b"}, {"2001:db8::", "2001-db8"}, {"???", "unnamed"}} {
		if got := names.Take(c[0]); got != c[1] {
			t.Errorf("%q gives %q, want %q", c[0], got, c[1])
		}
	}
}

func TestAddressListJoinsRuns(t *testing.T) {
	var addresses []netip.Addr
	for _, text := range []string{"10.0.1.0", "10.0.0.255", "10.0.0.254", "10.0.0.1", "10.0.0.2", "10.0.0.1", "2001:db8::1"} {
		addresses = append(addresses, netip.MustParseAddr(text))
	}
	if got, want := draft.AddressList(addresses), "10.0.0.1, 10.0.0.2, 10.0.0.254..10.0.1.0, 2001:db8::1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
