package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/convert/keepalived"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

func (e *exam) checkKeepalived() {
	daemons := keepalived.Running()
	if len(daemons) > 0 && !e.hasPlan() {
		return
	}
	for _, daemon := range daemons {
		e.checkRunningKeepalived(daemon)
	}
	if len(daemons) > 0 {
		e.otherwiseOK("it runs, and shares no VRID, VIP or virtual server with the plan")
		return
	}
	if e.plan != nil && isEnabled("keepalived") {
		footprint, _ := keepalived.ReadFootprint(keepalived.DefaultConfig, "", "") // without a configuration, it does not start
		if shared := e.sharedWith(footprint); len(shared) > 0 {
			e.warn("it does not run, but starts at the next boot, and will then fight the agent").list(shared).
				fix("disable it").run("systemctl disable keepalived")
		}
	}
	e.otherwiseOK("not running here")
}

func (e *exam) checkRunningKeepalived(daemon keepalived.Daemon) {
	const guide = "see docs/migration.md"
	name := fmt.Sprintf("process %s, with %s,", daemon.PID, daemon.Config)
	switch shared := e.sharedWith(daemon.Footprint); {
	case len(shared) > 0 && e.agentServes():
		e.fail("%s fights the agent", name).list(shared).fix("take these out of its configuration, or stop it so that it leaves its table behind: " + guide)
	case len(shared) > 0:
		// This is a step of every migration.
		e.warn("%s still manages what the plan names", name).list(shared).fix("before you start the agent, stop it so that it leaves its table behind: " + guide)
	case errors.Is(daemon.Err, fs.ErrPermission):
		e.skip("cannot read %s, the configuration of process %s", daemon.Config, daemon.PID).fix(runAsRoot)
	case daemon.Err != nil:
		e.warn("%s runs here, and doctor cannot read all of that file: %v", name, daemon.Err).fix("make sure that it shares no VRID, VIP or virtual server with the plan")
	}
	if daemon.Flushes && e.balances() {
		e.warn("%s empties the whole IPVS table when it starts or stops", name).fix("delete lvs_flush and lvs_flush_on_stop from its global_defs")
	}
}

func (e *exam) sharedWith(theirs keepalived.Footprint) (shared []string) {
	routers, frontends, vips := map[keepalived.Router]bool{}, map[render.Frontend]bool{}, model.IPs(e.plan.Announced())
	for _, router := range e.plan.Routers {
		if e.network != nil {
			router.Interface = e.network.linkOr(e.plan, router.Interface)
		}
		routers[keepalived.Router{VRID: router.VRID, Family: router.Family, Interface: router.Interface}] = true
	}
	for _, service := range e.plan.Services {
		frontends[service.Frontend] = true
	}
	for _, router := range theirs.Routers {
		if routers[router] {
			shared = append(shared, fmt.Sprintf("VRID %d (%s) on %s", router.VRID, router.Family, router.Interface))
		}
	}
	for _, ip := range theirs.Addresses {
		if vips[ip] {
			shared = append(shared, "VIP "+ip.String())
		}
	}
	for _, frontend := range theirs.Frontends {
		if frontends[frontend] {
			shared = append(shared, "virtual server "+frontend.String())
		}
	}
	return slicesx.Distinct(shared)
}

// isEnabled reports whether systemd starts a service at boot.
func isEnabled(service string) bool {
	links, _ := filepath.Glob("/etc/systemd/system/*.wants/" + service + ".service")
	return len(links) > 0
}
