package render

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/vipsmith/vipsmith/topology"
)

// Table is the content of an IPVS table, in the kernel's terms. A rendered one
// is sorted by frontend, and each service's destinations by address.
type Table []VirtualService

// VirtualService is one IPVS service with its destinations.
type VirtualService struct {
	Frontend Frontend `json:"frontend"`
	Scheduling
	Destinations []Destination `json:"destinations"`
}

// Frontend identifies an IPVS service: by protocol and address, or by mark.
// Family is always set.
type Frontend struct {
	Family   topology.Family   `json:"family"`
	Protocol topology.Protocol `json:"protocol,omitzero"`
	Address  netip.AddrPort    `json:"address,omitzero"`
	Mark     uint32            `json:"fwmark,omitzero"`
}

func (f Frontend) String() string {
	if f.Mark != 0 {
		return fmt.Sprintf("fwmark %d (%s)", f.Mark, f.Family)
	}
	return fmt.Sprintf("%s %s", f.Protocol, f.Address)
}

// Compare orders frontends by mark, family, address and protocol.
func (f Frontend) Compare(other Frontend) int {
	switch {
	case f.Mark != other.Mark:
		return cmp.Compare(f.Mark, other.Mark)
	case f.Family != other.Family:
		return cmp.Compare(f.Family, other.Family)
	case f.Address != other.Address:
		return f.Address.Compare(other.Address)
	default:
		return cmp.Compare(f.Protocol, other.Protocol)
	}
}

// Scheduling holds every field of an IPVS service that can be edited in place.
// Two services behave alike exactly when their Scheduling is ==.
type Scheduling struct {
	Scheduler string `json:"scheduler"`
	// Flags has bit 0 for flag-1 (sh-fallback, mh-fallback), bit 1 for flag-2
	// (sh-port, mh-port) and bit 2 for flag-3.
	Flags     uint8 `json:"schedulerFlags,omitzero"`
	OnePacket bool  `json:"onePacket,omitzero"`
	// Persistence is zero for a service that is not persistent.
	Persistence Persistence `json:"persistence,omitzero"`
	// Engine is the persistence engine, which only a foreign service has.
	Engine string `json:"engine,omitzero"`
}

// Persistence keeps the clients of one prefix on one destination.
type Persistence struct {
	Seconds      uint32 `json:"seconds"`
	PrefixLength uint8  `json:"prefixLength"`
	// Netmask stands in for PrefixLength when a foreign IPv4 service has a mask
	// that no prefix length describes, such as 255.0.255.0.
	Netmask netip.Addr `json:"netmask,omitzero"`
}

// Destination is one real server of an IPVS service. Address identifies it,
// and every other field can be edited in place.
type Destination struct {
	Address netip.AddrPort  `json:"address"`
	Method  topology.Method `json:"method"`
	// Tunnel is zero unless Method is topology.MethodTunnel.
	Tunnel         topology.Tunnel `json:"tunnel,omitzero"`
	Weight         uint32          `json:"weight"`
	MaxConnections uint32          `json:"maxConnections,omitzero"`
	MinConnections uint32          `json:"minConnections,omitzero"`
}

// Address is a VIP that a host holds for as long as its plan says so, as a /32
// or a /128.
type Address struct {
	IP netip.Addr `json:"address"`
	// Interface is empty for the interface that holds the gateway's address.
	Interface string `json:"interface,omitzero"`
}
