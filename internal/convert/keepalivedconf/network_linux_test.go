//go:build network

package keepalivedconf_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/vipsmith/vipsmith/internal/convert/keepalivedconf"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestKeepalivedAcceptsEveryConfiguration(t *testing.T) {
	lab.RequirePrograms(t, "keepalived")
	host := lab.NewSegment(t).NewHost("a", "192.0.2.2/24", "2001:db8::2/64")
	fleets := [][]string{
		{""}, {readFile(t, "everything.cue.txt")}, {readFile(t, "checks.cue.txt")}, {lossless, manyVIPs},
		{lossless, `gateways: a: interface: "#!@"`}, {lossless, `services: web: quorum: 11`},
	}
	for _, c := range lossyLayers {
		fleets = append(fleets, []string{lossless, c.layer})
	}
	for _, documents := range fleets {
		text, _ := configure(t, documents...)
		path := writeFile(t, filepath.Join(t.TempDir(), "keepalived.conf"), text, 0o600)
		if output, err := host.Command("keepalived", "-t", "-f", path).CombinedOutput(); err != nil || len(output) > 0 {
			t.Errorf("keepalived -t: %v\n%s\n%s", err, output, text)
		}
	}
}

func holdsExactly(want bool, host *lab.Host, vips ...string) error {
	for _, vip := range vips {
		if host.Holds(vip) != want {
			return fmt.Errorf("%s holds %s: %t", host.Name, vip, !want)
		}
	}
	return nil
}

func TestTwoKeepalivedsElectThePlannedMaster(t *testing.T) {
	segment, uplink := lab.NewSegment(t), lab.NewSegment(t)
	a, b := segment.NewHost("a", "192.0.2.2/24", "2001:db8::2/64"), segment.NewHost("b", "192.0.2.3/24", "2001:db8::3/64")
	uplink.Join(a, "eth1")
	const many = `
pools: many: {cluster: "site", addresses: "10.9.0.0/22, 2001:db8:9::/64", vrrp: interval: "100ms"}
services: many: {pools: ["many"], vip: "10.9.1.0..10.9.2.9, 2001:db8:9::1..2001:db8:9::64"}`
	for _, host := range []*lab.Host{a, b} {
		text, _ := keepalivedconf.Config(fleettest.Plan(t, host.Name, readFile(t, "everything.cue.txt"), many), "")
		startKeepalived(t, host, "--vrrp", string(text))
	}
	floating := []string{"192.0.2.100", "2001:db8::100", "192.0.2.130", "2001:db8::200", "10.9.1.0", "10.9.2.9", "2001:db8:9::1", "2001:db8:9::64"}
	lab.Eventually(t, func() error { return holdsExactly(true, a, append(floating, "198.51.100.1", "2001:db8:1::1")...) })
	lab.Eventually(t, func() error { return holdsExactly(false, b, floating...) })

	a.SetLink("eth1", false)
	floating = append(floating, "192.0.2.120")
	lab.Eventually(t, func() error { return holdsExactly(true, b, append(floating, "198.51.100.1")...) })
	lab.Eventually(t, func() error { return holdsExactly(false, a, floating...) })
}
