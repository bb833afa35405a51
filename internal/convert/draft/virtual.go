package draft

import (
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

// Virtual is one IPVS service as a foreign tool would load it.
type Virtual struct {
	At topology.Position
	// Name is what the foreign file calls it, if anything.
	Name     string
	Frontend render.Frontend
	render.Scheduling
	// Quorum is zero for the default.
	Quorum, Hysteresis uint32
	CloseOnDown        bool
	Placement          Placement
	Servers            []Server
}

// Placement says where a VIP lives. The zero value is on any host, in no pool.
type Placement struct {
	Pool, GatewaySelector string
	VRID                  uint8
	// Router names the virtual router, and so the group of its services.
	Router, SyncGroup string
	// Accept says that the host's own programs answer on the VIP.
	Accept bool
	// Interface is empty for the pool's.
	Interface string
	Unlisted  bool
}

// Server is one real server.
type Server struct {
	At topology.Position
	render.Destination
	Fallback bool
	Check    *topology.Check
}

// Floating is VIPs that must be held even if nothing is balanced on them.
type Floating struct {
	At        topology.Position
	Name      string
	Addresses []netip.Addr
	Placement Placement
	// One service that is placed so carries these for the whole router.
	Priorities map[string]uint8
	topology.Attachments
}

// PersistenceMask returns the persistence of an IPv4 netmask.
func PersistenceMask(mask netip.Addr) render.Persistence {
	value := binary.BigEndian.Uint32(mask.AsSlice())
	persistence := render.Persistence{PrefixLength: uint8(bits.LeadingZeros32(^value))}
	if int(persistence.PrefixLength) != bits.OnesCount32(value) {
		persistence.Netmask = mask
	}
	return persistence
}

// SchedulerFlag returns the bit of a flag, if the scheduler has one of that name.
func SchedulerFlag(scheduler, name string) (uint8, bool) {
	for _, owner := range []string{scheduler, ""} {
		if i := slices.Index(render.Scheduling{Scheduler: owner, Flags: 0b111}.FlagNames(), name); i >= 0 {
			return 1 << i, true
		}
	}
	return 0, false
}

// fit returns the nearest service that the schema can express, and reports the difference.
func (v Virtual) fit(report *Report) (Virtual, bool) {
	const maxPersistence = uint32(31 * 24 * time.Hour / time.Second)
	if v.Frontend.Mark == 0 && v.Frontend.Address.Port() == 0 {
		report.Losef(v.At, "a service on every port is left out, with its servers").
			Fix("list the ports, or mark the traffic in the firewall and use a fwmark")
		return v, false
	}
	if v.Engine != "" {
		report.Losef(v.At, "persistence engine %s: clients are told apart by address", Quote(v.Engine))
	}
	if v.Persistence.Netmask.IsValid() {
		report.Losef(v.At, "netmask %s is not a prefix, so /%d stands in", v.Persistence.Netmask, v.Persistence.PrefixLength)
	}
	if v.Persistence.Seconds > maxPersistence {
		report.Losef(v.At, "persistence lasts at most 31 days")
		v.Persistence.Seconds = maxPersistence
	}
	v.Engine, v.Persistence.Netmask = "", netip.Addr{}
	v.Servers = slices.Clone(v.Servers)
	for i := range v.Servers {
		v.fitServer(&v.Servers[i], report)
	}
	v.scaleWeights(report)
	slices.SortStableFunc(v.Servers, func(a, b Server) int { return a.Address.Compare(b.Address) })
	return v, true
}

func (v *Virtual) fitServer(server *Server, report *Report) {
	if v.Frontend.Mark == 0 && server.Address.Port() == 0 {
		report.Warnf(server.At, "port 0 becomes the service's own port, where the packets arrive in any case")
		server.Address = netip.AddrPortFrom(server.Address.Addr(), v.Frontend.Address.Port())
	}
	if server.MinConnections > server.MaxConnections {
		report.Losef(server.At, "a lower threshold needs an upper one at least as high, so it is left out")
		server.MinConnections = 0
	}
	if tunnel := v.tunnel(); server.Method == topology.MethodTunnel && server.Tunnel != tunnel {
		report.Losef(server.At, "the servers of a service share one kind of tunnel, so this one gets the first one's (%s)", tunnel.Type)
		server.Tunnel = tunnel
	}
}

func (v *Virtual) tunnel() topology.Tunnel {
	for _, server := range v.Servers {
		if server.Method == topology.MethodTunnel {
			return server.Tunnel
		}
	}
	return topology.Tunnel{}
}

func (v *Virtual) scaleWeights(report *Report) {
	var heaviest Server
	for _, server := range v.Servers {
		if server.Weight > heaviest.Weight {
			heaviest = server
		}
	}
	if heaviest.Weight <= topology.MaxWeight {
		return
	}
	report.Losef(heaviest.At, "weight %d is above %d, so the service's weights are scaled down", heaviest.Weight, topology.MaxWeight)
	scale := func(weight uint32) uint32 {
		return uint32(math.Ceil(float64(weight) * topology.MaxWeight / float64(heaviest.Weight)))
	}
	for i := range v.Servers {
		v.Servers[i].Weight = scale(v.Servers[i].Weight)
	}
	v.Quorum, v.Hysteresis = scale(v.Quorum), scale(v.Hysteresis)
}
