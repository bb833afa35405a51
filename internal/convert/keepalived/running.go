package keepalived

import (
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/system/process"
)

// DefaultConfig is the file that keepalived reads unless it is given another.
const DefaultConfig = "/etc/keepalived/keepalived.conf"

// Daemon is a keepalived that runs in this network namespace.
type Daemon struct {
	Footprint
	PID, Config string
	// Err says that the footprint may be incomplete.
	Err error
}

// Running lists the daemons, each with what its configuration makes it manage.
func Running() (daemons []Daemon) {
	for _, p := range process.Find("keepalived") {
		flags := pflag.NewFlagSet("keepalived", pflag.ContinueOnError)
		config, id := flags.StringP("use-file", "f", DefaultConfig, ""), flags.StringP("config-id", "i", "", "")
		onlyVRRP, onlyIPVS := flags.BoolP("vrrp", "P", false, ""), flags.BoolP("check", "C", false, "")
		// Its other switches must be known, or "-nf FILE" would lose the file.
		for _, letter := range "BDGIRVXadelmnx" {
			flags.BoolP(string(letter), string(letter), false, "")
		}
		p.ParseFlags(flags)
		daemon := Daemon{PID: p.PID, Config: *config}
		daemon.Footprint, daemon.Err = ReadFootprint(p.Path(*config), *id, p.Root())
		if *onlyVRRP && !*onlyIPVS {
			daemon.Frontends, daemon.Flushes = nil, false
		} else if *onlyIPVS && !*onlyVRRP {
			daemon.Routers, daemon.Addresses = nil, nil
		}
		daemons = append(daemons, daemon)
	}
	return daemons
}
