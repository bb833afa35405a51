//go:build network

package keepalivedconf_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vipsmith/vipsmith/internal/convert/keepalivedconf"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
)

func TestKeepalivedAcceptsEveryConfiguration(t *testing.T) {
	lab.RequirePrograms(t, "keepalived")
	host := lab.NewSegment(t).NewHost("a", "192.0.2.2/24", "2001:db8::2/64")
	lab.NewSegment(t).Join(host, "eth1")
	fleets := [][]string{
		{""}, {readFile(t, "everything.cue.txt")}, {readFile(t, "checks.cue.txt")}, {readFile(t, "attachments.cue.txt")}, {lossless, manyVIPs},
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
		text, _ := keepalivedconf.Config(fleettest.Plan(t, host.Name, readFile(t, "everything.cue.txt"), many), keepalivedconf.Dirs{})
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

func TestKeepalivedRunsTheTrackersAndHooks(t *testing.T) {
	lab.RequirePrograms(t, "curl")
	host, dir := lab.NewSegment(t).NewHost("a", "192.0.2.2/24"), t.TempDir()
	var healthy atomic.Bool
	healthy.Store(true)
	listener := host.Listen("tcp", "127.0.0.1:8404")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !healthy.Load() || r.Host != "www.example.com" || r.URL.Path != "/up" {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		}))
	}()
	writeFile(t, filepath.Join(dir, "record"), "#!/bin/sh\necho \"$VIPSMITH_SERVICE $*\" >>\"$0.out\"\n", 0o700)
	text, _ := keepalivedconf.Config(fleettest.Plan(t, "a", lossless, `pools: p: vrrp: interval: "100ms"`, `services: web: {
		track: up: check: {type: "http", port: 8404, path: "/up", host: "www.example.com", interval: "1s", rise: 1, fall: 1}
		track: quiet: {file: "quiet", weight: -30}
		hooks: all: {command: ["record", "a b", "INSTANCE", "front"], appendState: true}
		hostRoutes: out: {prefix: "10.9.0.0/16", via: "192.0.2.1", table: 7}
		hostRules: out: {to: "10.9.0.0/16", table: 7}
	}`), keepalivedconf.Dirs{Check: dir, Track: dir})
	writeFile(t, filepath.Join(dir, "quiet"), "1\n", 0o600)
	startKeepalived(t, host, "--vrrp", string(text))
	awaitRecord := func(want string) {
		lab.Eventually(t, func() error {
			if got, err := os.ReadFile(filepath.Join(dir, "record.out")); !strings.Contains(string(got), want) {
				return fmt.Errorf("the hook has recorded %q (%w), want %q", got, err, want)
			}
			return nil
		})
	}
	awaitRecord("web a b INSTANCE front MASTER 70\n")
	if route := host.Run("ip", "route", "get", "10.9.0.1"); !strings.Contains(route, "via 192.0.2.1 dev eth0 table 7") {
		t.Errorf("the route is %s", route)
	}
	healthy.Store(false)
	awaitRecord("web a b INSTANCE front FAULT 70\n")
}
