//go:build kernel

package keepalivedconf_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/vipsmith/vipsmith/internal/convert/keepalivedconf"
	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/internal/testkit/lab"
	"github.com/vipsmith/vipsmith/render"
)

// balance starts keepalived on a plan, and returns a wait for the kernel's table.
func balance(t *testing.T, host *lab.Host, plan *render.HostPlan, checkDir string) (await func(render.Table)) {
	t.Helper()
	lab.RequireIPVS(t)
	ipvs, err := kernel.Open(host.Path())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ipvs.Close() })
	text, _ := keepalivedconf.Config(plan, keepalivedconf.Dirs{Check: checkDir})
	startKeepalived(t, host, "--check", string(text))
	return func(want render.Table) {
		t.Helper()
		lab.Eventually(t, func() error {
			got, err := ipvs.Table(t.Context())
			if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.AddrPort{})); diff != "" {
				return errors.Join(err, fmt.Errorf("table (-want +got):\n%s", diff))
			}
			return err
		})
	}
}

func TestKeepalivedLoadsThePlannedTable(t *testing.T) {
	plan := fleettest.Plan(t, "a", readFile(t, "everything.cue.txt"))
	balance(t, lab.NewHost(t, "a"), plan, "")(plan.Table())
}

func TestChecksGetTheirTextUnchanged(t *testing.T) {
	const path = `/a"b\!$_PWD${_HASH}{é}`
	host, dir, body := lab.NewHost(t, "a"), t.TempDir(), strings.Join(oddText, " ")
	var healthy atomic.Bool
	healthy.Store(true)
	listener := host.Listen("tcp", "127.0.0.1:80")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == path && r.Host == "www.example.com" && healthy.Load() {
				fmt.Fprint(w, body)
			} else {
				fmt.Fprint(w, "down")
			}
		}))
	}()
	writeFile(t, filepath.Join(dir, "record"), "#!/bin/sh\nprintf '%s|' \"$VIPSMITH_BACKEND_ADDRESS\" \"$VIPSMITH_BACKEND_PORT\" \"$@\" >\"$0.new\" && mv \"$0.new\" \"$0.out\"\n", 0o700)
	plan := fleettest.Plan(t, "a", `services: web: {
		vip: "192.0.2.100", ports: http: port: 80, quorum: 20
		backends: {
			a: {address: "127.0.0.1", check: {type: "http", host: "www.example.com", interval: "200ms", timeout: "10s"}}
			b: {address: "127.0.0.2", check: {type: "exec", command: ["record"], timeout: "10s"}}
			sorry: {address: "127.0.0.3", weight: 1, fallback: true}
		}
	}`)
	service := plan.Services[0]
	service.Backends[0].Check.Path, service.Backends[0].Check.Expect = path, "^"+regexp.QuoteMeta(body)+`\d*\s*$`
	service.Backends[1].Check.Command = slices.Concat([]string{"record"}, oddText)
	await := balance(t, host, plan, dir)
	await(plan.Table())
	got, err := os.ReadFile(filepath.Join(dir, "record.out"))
	if want := "127.0.0.2|80|" + strings.Join(oddText, "|") + "|"; string(got) != want {
		t.Errorf("the program got %q (%v), want %q", got, err, want)
	}

	healthy.Store(false)
	belowQuorum := plan.Table()
	belowQuorum[0].Destinations = service.Destinations(func(b *render.Backend) uint32 { return b.Weight }, false)
	await(belowQuorum)
}
