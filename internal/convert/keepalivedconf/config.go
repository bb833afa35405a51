// Package keepalivedconf writes a host plan as a configuration for keepalived 2.2.7.
package keepalivedconf

import (
	"fmt"
	"slices"

	"github.com/vipsmith/vipsmith/render"
)

// Config returns a plan's configuration, and a list of what keepalived cannot
// express, which also stands in it as comments. Exec checks run programs of
// checkDir, an absolute path on the host; without one, they are left out.
func Config(plan *render.HostPlan, checkDir string) (text []byte, losses []string) {
	c := &config{plan: plan, checkDir: checkDir, losses: map[string][]string{}}
	c.staticAddresses()
	c.routers()
	for _, service := range plan.Services {
		c.virtualServer(service)
	}
	sync := c.syncDaemon()

	var head writer
	head.comment("Rendered by vipsmith for host " + plan.Host + ". Do not edit.")
	losses = c.losses.summaries()
	if len(losses) > 0 {
		head.comment("")
		head.comment("keepalived cannot express all of the plan:")
	}
	for _, loss := range losses {
		head.comment("- " + loss)
	}
	head.block("global_defs", func() {
		// As with the agent, a missing interface stops only its own routers.
		head.line("dynamic_interfaces")
		if sync != "" {
			head.line("%s", sync)
		}
		if c.runsPrograms {
			head.line("script_user root")
			head.line("enable_script_security")
		}
	})
	return slices.Concat(head.text, []byte("\n"), c.text), losses
}

type config struct {
	writer
	plan         *render.HostPlan
	checkDir     string
	runsPrograms bool

	losses losses
	// subject names what is being written, for the losses.
	subject string
}

// lose records something that the present subject has to do without.
func (c *config) lose(what string) {
	c.comment("lost: " + what)
	c.losses.add(what, c.subject)
}

// syncDaemon returns the line for both directions, with the agents' ID and group, or nothing.
func (c *config) syncDaemon() string {
	gateway := c.plan.Gateway
	if gateway == nil || gateway.SyncInterface == "" || len(c.plan.Services) == 0 {
		return ""
	}
	link, ok := quoteName(gateway.SyncInterface)
	if !ok {
		c.losses.add("syncInterface: keepalived cannot read its name", "gateway "+c.plan.Host)
		return ""
	}
	line := fmt.Sprintf("lvs_sync_daemon %s id %d", link, gateway.SyncID())
	if gateway.Address.Is6() {
		line += " group ff02::81"
	}
	return line
}
