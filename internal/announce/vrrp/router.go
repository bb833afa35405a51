// Package vrrp holds a host's VIPs by VRRP: version 3 (RFC 9568) for both
// families, and version 2 (RFC 3768) for IPv4. docs/failover.md describes its
// behaviour.
package vrrp

import (
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Options are the settings of a Speaker.
type Options struct {
	// Namespace is the path of a network namespace, or empty for the current one.
	Namespace string
	// Logger gets transitions. It may be nil, and must never block.
	Logger *slog.Logger
	// PasswordDir holds the only files that a router's PasswordFile may name.
	PasswordDir string
	// Held, if set, hears the roles after each look at the addresses. It must not take long.
	Held func([]model.Holding)
	// HandedOver starts the speaker as it is after Handover.
	HandedOver bool
}

// Router is this host's part in one virtual router. Its VRID, its family and
// the interface that it runs on identify it. Every other field can change
// without an election.
type Router struct {
	VRID   uint8
	Family topology.Family
	// Version is 2 or 3. IPv6 uses 3 whatever it says.
	Version uint8
	// Interface carries the adverts. It is empty for the one that holds Address.
	Interface string
	// Address is the gateway's address, of either family.
	Address netip.Addr
	// Source is the gateway's address of this family. Adverts come from it if the interface
	// holds it or they are unicast, and otherwise from the interface's first address.
	// IPv6 multicast always comes from a link-local address.
	Source netip.Addr
	// VIPs with no interface go on the one that holds Address, or with no
	// Address on Interface.
	VIPs []render.Address
	// Priority is 1 to 254.
	Priority uint8
	Interval time.Duration
	Preempt  bool
	// Unicast sends adverts to each of Peers, and not to the multicast group.
	Unicast bool
	// Peers are the other members and the foreign unicast routers. Addresses of
	// the other family, and this host's own, are skipped.
	Peers []netip.Addr
	// Members are the addresses, of both families, of the router's gateways. A
	// sender that is neither a member nor a peer may be reported as foreign.
	Members []netip.Addr
	// PasswordFile is a path on this host. Only version 2 uses it.
	PasswordFile string
	// Track names interfaces that must be up for the router to take part.
	Track []string
	// SyncGroup makes the routers that name it fail over together.
	SyncGroup string
	// Sole says that no other router exists. The VIPs are then taken with no
	// election and have no expiry, so they outlast the speaker.
	Sole bool
	// Ready lets the router become master. A master stays one without it.
	Ready bool
	// Fault keeps it out of elections, and its VIPs off the host, for a tracker's sake.
	Fault string
	// Admitted, if it is below Fit, replaces Priority. The router takes over at once
	// from a master that advertises less than Proven, even without Preempt.
	Admitted, Proven           model.Fitness
	PreemptDelay, StartupDelay time.Duration
	// Restarted says that an earlier process was its master a moment before this one began.
	Restarted bool
	// GARP is zero for the default.
	GARP topology.GARP
	// Unlisted are the VIPs that adverts leave out.
	Unlisted []netip.Addr
	// Virtual names the interface that has the router's virtual MAC address. The speaker keeps it up only while it holds VIPs.
	Virtual string
	// Name and Attachments are only passed on, to Options.Held.
	Name        string
	Attachments topology.Attachments
}

// MAC returns the virtual router's own MAC address.
func (r Router) MAC() net.HardwareAddr {
	if r.Family == topology.IPv6 {
		return net.HardwareAddr{0, 0, 0x5e, 0, 2, r.VRID}
	}
	return net.HardwareAddr{0, 0, 0x5e, 0, 1, r.VRID}
}

func (r Router) String() string { return fmt.Sprintf("vrid %d (%s)", r.VRID, r.Family) }

// RouterOf returns the router that announces a group.
func RouterOf(group model.Group) Router {
	gateway, router := group.Gateway, group.Router
	r := Router{
		VRID: router.VRID, Family: router.Family, Version: router.Version, VIPs: group.VIPs,
		Interface: router.Interface, Address: gateway.Address, Source: gateway.Address6,
		Priority: group.Priority, Track: gateway.Track,
		Interval: time.Duration(router.Interval), Preempt: group.Preempt, Unicast: router.Unicast,
		PasswordFile: router.PasswordFile, SyncGroup: router.SyncGroup,
		Sole: len(router.Peers) == 0, Ready: group.Ready, Fault: group.Fault, Admitted: group.Admitted, Proven: group.Proven,
		StartupDelay: time.Duration(router.StartupDelay), Restarted: group.Restarted,
		PreemptDelay: time.Duration(router.PreemptDelay), GARP: router.GARP, Unlisted: router.Unlisted, Virtual: router.VirtualInterface(),
		Name: fmt.Sprintf("%s vrid %d of pool %s", router.Family, router.VRID, router.Pool), Attachments: router.Attachments,
	}
	if router.Family == topology.IPv4 {
		if r.Source = (netip.Addr{}); gateway.Address.Is4() {
			r.Source = gateway.Address
		}
	}
	for _, peer := range router.Peers {
		if !peer.Address.IsValid() {
			continue
		}
		if r.Peers = append(r.Peers, peer.Address); peer.Gateway != "" {
			r.Members = append(r.Members, peer.Address)
		}
	}
	return r
}
