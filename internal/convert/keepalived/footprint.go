package keepalived

import (
	"cmp"
	"errors"
	"net/netip"
	"os"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Footprint is what a configuration makes keepalived manage on its host.
type Footprint struct {
	Routers []Router
	// Addresses are the VIPs of the routers, and the static addresses.
	Addresses []netip.Addr
	Frontends []render.Frontend
	// Flushes says that keepalived empties the whole IPVS table when it starts or stops.
	Flushes bool
	// Syncs says that it runs the connection-sync daemon.
	Syncs bool
}

// Router identifies a virtual router on a host.
type Router struct {
	VRID      uint8
	Family    topology.Family
	Interface string
}

// ReadFootprint reads one host's configuration, whose includes lie below a root.
// With an error, the footprint holds as much as could be read.
func ReadFootprint(path, configID, root string) (f Footprint, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return f, errors.Unwrap(err)
	}
	hostName, _ := os.Hostname()
	h, report := &host{Gateway: Gateway{Name: cmp.Or(configID, hostName)}, file: draft.NewFile(path, content)}, new(draft.Report)
	h.read(FromDisk(root), report)
	if failures := report.Errors(); len(failures) > 0 {
		err = errors.New(failures[0].Position.String() + ": " + failures[0].Message)
	}
	vips := h.static
	for _, in := range h.instances {
		f.Routers = append(f.Routers, Router{in.vrid, topology.FamilyOf(in.vips[0].prefix.Addr()), in.link})
		vips = append(vips, in.vips...)
	}
	for _, v := range vips {
		f.Addresses = append(f.Addresses, v.prefix.Addr())
	}
	for _, virtual := range h.virtuals {
		f.Frontends = append(f.Frontends, virtual.Frontend)
	}
	for _, s := range h.root.all("global_defs") {
		onStop := s.last("lvs_flush_on_stop", "lvs_flush_onstop")
		f.Syncs = f.Syncs || s.last("lvs_sync_daemon") != nil
		f.Flushes = f.Flushes || s.last("lvs_flush") != nil || (onStop != nil && onStop.word(1) != "VS")
	}
	return f, err
}
