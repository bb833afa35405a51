package health

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

// testBus is a real bus of the test's own, on which the test plays systemd.
type testBus struct {
	t       *testing.T
	dir     string
	daemon  *exec.Cmd
	manager *dbus.Conn
	dials   atomic.Int32
}

func newTestBus(t *testing.T) (*testBus, *systemdClient) {
	if _, err := exec.LookPath("dbus-daemon"); err != nil && os.Getenv("CI") == "" {
		t.Skip("dbus-daemon is not installed")
	}
	b := &testBus{t: t, dir: t.TempDir()}
	mustDo(t, os.WriteFile(b.dir+"/conf", fmt.Appendf(nil, `<busconfig><listen>%s</listen><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`, b.address()), 0o600))
	client := &systemdClient{dial: func(ctx context.Context) (*systemd.Conn, error) {
		b.dials.Add(1)
		return systemd.NewConnection(func() (*dbus.Conn, error) { return dbus.Connect(b.address(), dbus.WithContext(ctx)) })
	}}
	t.Cleanup(client.close)
	t.Cleanup(b.stop)
	return b, client
}

func (b *testBus) address() string { return "unix:path=" + b.dir + "/bus" }

func (b *testBus) start() {
	b.daemon = exec.Command("dbus-daemon", "--config-file", b.dir+"/conf", "--print-address")
	output := must(b.daemon.StdoutPipe())
	mustDo(b.t, b.daemon.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	b.startSystemd()
}

func (b *testBus) stop() {
	if b.daemon != nil {
		_ = b.daemon.Process.Kill()
		_ = b.daemon.Wait()
	}
}

func (b *testBus) startSystemd() {
	b.manager = must(dbus.Connect(b.address()))
	mustDo(b.t, b.manager.ExportSubtree(b, "/org/freedesktop/systemd1/unit", "org.freedesktop.DBus.Properties"))
	must(b.manager.RequestName("org.freedesktop.systemd1", 0))
}

// Get serves a unit's properties.
func (b *testBus) Get(call dbus.Message, _, property string) (dbus.Variant, *dbus.Error) {
	states := [2]string{"inactive", "not-found"}
	for unit, known := range map[string][2]string{
		"web.service": {"active", "loaded"}, "php8.2-fpm.service": {"reloading", "loaded"}, "web.socket": {"failed", "loaded"},
		"slow.service": {"activating", "loaded"}, "old.service": {"inactive", "masked"}, "stuck.service": {"hang"}, "getty@.service": {"refuse"},
	} {
		if path.Base(string(call.Headers[dbus.FieldPath].Value().(dbus.ObjectPath))) == systemd.PathBusEscape(unit) {
			states = known
		}
	}
	switch {
	case states[0] == "hang":
		<-b.t.Context().Done()
	case states[0] == "refuse":
		return dbus.Variant{}, dbus.NewError("org.freedesktop.DBus.Error.InvalidArgs", []any{"the name lacks an instance"})
	case property == "LoadState":
		return dbus.MakeVariant(states[1]), nil
	}
	return dbus.MakeVariant(states[0]), nil
}

func probeUnit(client *systemdClient, name string, timeout time.Duration) result {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return resultOf(client.probe(ctx, name), netip.AddrPort{}, &check{})
}

func expectUnit(t *testing.T, client *systemdClient, name string, want outcome, reason string) {
	t.Helper()
	if got := probeUnit(client, name, testTimeout); got.outcome != want || !strings.Contains(got.reason, reason) {
		t.Errorf("%s: got %+v, want outcome %d with %q", name, got, want, reason)
	}
}

func TestUnitStates(t *testing.T) {
	bus, client := newTestBus(t)
	bus.start()
	for _, name := range []string{"web", "web.service", "php8.2-fpm"} {
		expectUnit(t, client, name, passed, "")
	}
	for name, reason := range map[string]string{
		"web.socket": "web.socket is failed", "slow": "slow.service is activating", "old": "inactive (masked)",
		"wbe": "there is no unit wbe.service", "getty@": "lacks an instance",
	} {
		expectUnit(t, client, name, failed, reason)
	}
	if got := bus.dials.Load(); got != 1 {
		t.Errorf("connected %d times, want once", got)
	}
}

func TestUnitWhileSystemdIsAway(t *testing.T) {
	bus, client := newTestBus(t)
	expectUnit(t, client, "web", failed, "cannot reach systemd")
	bus.start()
	expectUnit(t, client, "web", passed, "")

	if got := probeUnit(client, "stuck", time.Duration(brief)); got.outcome != skipped {
		t.Errorf("with no reply: got %+v", got)
	}
	expectUnit(t, client, "web", passed, "")

	must(bus.manager.ReleaseName("org.freedesktop.systemd1"))
	expectUnit(t, client, "web", skipped, "systemd does not answer")
	bus.startSystemd()
	expectUnit(t, client, "web", passed, "")

	bus.stop()
	for range 3 {
		expectUnit(t, client, "web", skipped, "systemd does not answer")
	}
	client.firstSilence = client.firstSilence.Add(-maxSystemdSilence)
	expectUnit(t, client, "web", failed, "has not answered for 30s")
	bus.start()
	expectUnit(t, client, "web", passed, "")
	bus.stop()
	expectUnit(t, client, "web", skipped, "systemd does not answer")
}
