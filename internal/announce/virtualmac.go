package announce

import (
	"context"
	"fmt"
	"strings"

	"github.com/vipsmith/vipsmith/internal/announce/vrrp"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// keepVirtualMACs gives each router that wants one its macvlan, and moves the VIPs of that link onto it in the groups.
func (v *VRRP) keepVirtualMACs(ctx context.Context, groups []model.Group, outcome *model.Outcome) (wanted []string) {
	for i, group := range groups {
		name := group.Router.VirtualInterface()
		if name == "" || v.DryRun {
			continue
		}
		// Where there is no interface, the router reports its own fault.
		wanted = append(wanted, name)
		links, err := v.place(ctx, group.Gateway, append([]render.Address{{Interface: group.Router.Interface}}, group.VIPs...))
		if err != nil {
			continue
		}
		parent, vips := links[0].Interface, links[1:]
		for i := range vips {
			if vips[i].Interface == parent {
				vips[i].Interface = name
			}
		}
		groups[i].VIPs = vips
		outcome.Fail(v.addVirtualMAC(ctx, vrrp.RouterOf(group), parent, outcome))
	}
	return wanted
}

// dropVirtualMACs comes once the speaker has let go of the others, or their routers would have a fault.
func (v *VRRP) dropVirtualMACs(ctx context.Context, wanted []string, outcome *model.Outcome) {
	if !v.DryRun {
		v.Owned.Interfaces = dropUnplanned(v.Owned.Interfaces, wanted, "interface", outcome, func(name string) error { return v.Network.DeleteMacvlan(ctx, name) })
	}
	outcome.Owned = *v.Owned
}

func (v *VRRP) addVirtualMAC(ctx context.Context, router vrrp.Router, parent string, outcome *model.Outcome) error {
	added, err := v.Network.AddMacvlan(ctx, router.Virtual, parent, router.MAC())
	if err != nil {
		return err
	}
	if added {
		outcome.Changes = append(outcome.Changes, fmt.Sprintf("add interface %s on %s, for %s", router.Virtual, parent, router.MAC()))
	}
	// Each of the two answers ARP only for its own addresses, and replies leave by the parent.
	own4, own6, parent4 := "net/ipv4/conf/"+router.Virtual, "net/ipv6/conf/"+router.Virtual, "net/ipv4/conf/"+parent
	settings := [][2]string{{own4 + "/arp_ignore", "1"}, {own4 + "/rp_filter", "2"}, {own6 + "/accept_ra", "0"}, {own6 + "/addr_gen_mode", "1"}}
	if router.Family == topology.IPv4 {
		settings = append(settings, [2]string{parent4 + "/arp_ignore", "1"}, [2]string{parent4 + "/arp_announce", "2"})
	}
	for _, setting := range settings {
		path, value, isParents := setting[0], setting[1], strings.HasPrefix(setting[0], parent4+"/")
		// A kernel may lack IPv6, and an operator may have chosen a stricter arp_ignore.
		current, err := v.Network.Sysctl(ctx, path)
		if err != nil || current == value || (isParents && current > value) {
			continue
		}
		if isParents && v.ReportSysctls {
			return fmt.Errorf("a virtual MAC address needs the sysctl %s at %s", path, value)
		}
		if _, err := v.Network.SetSysctl(ctx, path, value); err != nil {
			return fmt.Errorf("a virtual MAC address needs the sysctl %s at %s: %w", path, value, err)
		}
		if isParents {
			outcome.Settings = append(outcome.Settings, fmt.Sprintf("%s: %s -> %s, which leaves the VIPs to their virtual MAC address", path, current, value))
		}
	}
	return nil
}
