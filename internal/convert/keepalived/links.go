package keepalived

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
)

// links says which interfaces a pool uses.
type links struct {
	// device holds the VIPs, and is empty for each gateway's interface.
	device string
	// advertLink is empty for the one that holds the VIPs.
	advertLink string
	// ownNames spells the gateways that have another name for device.
	ownNames string
	segment  string
}

// deviceOf returns where the instance holds an address, or would.
func (in *instance) deviceOf(address netip.Addr) string {
	if i := slices.IndexFunc(in.vips, func(v vip) bool { return v.prefix.Addr() == address }); i >= 0 {
		return in.vips[i].device
	}
	return in.vips[0].device
}

func (r router) each(name func(*instance) string) []string {
	names := make([]string, len(r))
	for i, in := range r {
		names[i] = name(in)
	}
	return names
}

func (r router) devicesOf(address netip.Addr) []string {
	return r.each(func(in *instance) string { return in.deviceOf(address) })
}

// linksOf also returns the interface that each host's gateway then has in the pool, and those that it must name.
func (s *site) linksOf(r router, first netip.Addr) (l links, devices []string, ownNames map[*host]string) {
	devices = r.each(func(in *instance) string { return in.link })
	// Only the VIPs' interface can have a name for each gateway.
	if held := r.devicesOf(first); allEqual(devices) && !slices.Equal(held, devices) {
		l.advertLink, devices = devices[0], held
	}
	if !slices.Equal(devices, r.each(func(in *instance) string { return in.host.link() })) {
		l.device = devices[0]
	}
	ownNames = map[*host]string{}
	for i, in := range r {
		if devices[i] != cmp.Or(l.device, in.host.link()) {
			ownNames[in.host] = devices[i]
			l.ownNames += fmt.Sprintln(in.host.Name, devices[i])
		}
	}
	// keepalived lets each interface use every VRID.
	if link := r[0].link; link != r[0].host.link() && link != s.hosts[0].link() {
		l.segment = draft.Name(s.Cluster + "-" + link)
	}
	return l, devices, ownNames
}

// ownInterface is empty for a VIP that lies on the pool's interface.
func (r router) ownInterface(address netip.Addr, poolDevices []string) string {
	devices := r.devicesOf(address)
	if slices.Equal(devices, poolDevices) {
		return ""
	}
	if !allEqual(devices) {
		r[0].report.Losef(r[0].at, "the interface of %s differs from host to host, and is not the pool's, so %s holds it on all", address, draft.Quote(devices[0])).
			Fix("give it an instance of its own")
	}
	return devices[0]
}
