package render

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/topology"
)

// IPVSAdm prints the table line for line as "ipvsadm -Sn" 1.31 does, but in the
// table's own order. That format leaves out connection thresholds, and flag-3
// of the sh and mh schedulers.
func (t Table) IPVSAdm() []byte {
	var rules []byte
	for _, service := range t {
		frontend := ipvsadmFrontend(service.Frontend)
		rules = fmt.Appendf(rules, "-A %s %s\n", frontend, ipvsadmScheduling(service.Scheduling, service.Frontend.Family))
		for _, destination := range service.Destinations {
			rules = fmt.Appendf(rules, "-a %s %s\n", frontend, ipvsadmDestination(destination))
		}
	}
	return rules
}

func ipvsadmFrontend(frontend Frontend) string {
	if frontend.Mark != 0 {
		mark := fmt.Sprintf("-f %d", int32(frontend.Mark)) // ipvsadm prints marks as signed numbers
		if frontend.Family == topology.IPv6 {
			mark += " -6"
		}
		return mark
	}
	address := ipvsadmAddress(frontend.Address)
	switch frontend.Protocol {
	case topology.TCP:
		return "-t " + address
	case topology.UDP:
		return "-u " + address
	default:
		return fmt.Sprintf("--%s-service %s", frontend.Protocol, address)
	}
}

// ipvsadmAddress follows inet_ntop, which unlike netip ends an IPv4-compatible
// address in dotted form.
func ipvsadmAddress(address netip.AddrPort) string {
	raw := address.Addr().As16()
	if [12]byte(raw[:12]) == [12]byte{} && binary.BigEndian.Uint16(raw[12:]) != 0 {
		return fmt.Sprintf("[::%s]:%d", netip.AddrFrom4([4]byte(raw[12:])), address.Port())
	}
	return address.String()
}

func ipvsadmScheduling(scheduling Scheduling, family topology.Family) string {
	options := "-s " + scheduling.Scheduler
	if persistence := scheduling.Persistence; persistence != (Persistence{}) {
		options += fmt.Sprintf(" -p %d", persistence.Seconds)
		if mask := ipvsadmMask(persistence, family); mask != "" {
			options += " -M " + mask
		}
	}
	if scheduling.Engine != "" {
		options += " --pe " + scheduling.Engine
	}
	if scheduling.OnePacket {
		options += " -o"
	}
	if scheduling.Flags != 0 {
		names := scheduling.FlagNames()
		if scheduling.namesItsFlags() && scheduling.Flags&0b100 != 0 {
			names = names[:len(names)-1]
		}
		options += " -b " + strings.Join(names, ",")
	}
	return options
}

// ipvsadmMask is empty for the default mask, which covers one client.
func ipvsadmMask(persistence Persistence, family topology.Family) string {
	length := int(persistence.PrefixLength)
	switch {
	case persistence.Netmask.IsValid():
		return persistence.Netmask.String()
	case family == topology.IPv4 && length != 32:
		return net.IP(net.CIDRMask(length, 32)).String()
	case family == topology.IPv6 && length != 128:
		return strconv.Itoa(length)
	default:
		return ""
	}
}

func ipvsadmDestination(destination Destination) string {
	method, tunnel := "-g", ""
	if destination.Method == topology.MethodNAT {
		method = "-m"
	}
	if destination.Method == topology.MethodTunnel {
		method, tunnel = "-i", ipvsadmTunnel(destination.Tunnel)
	}
	return fmt.Sprintf("-r %s %s -w %d%s", ipvsadmAddress(destination.Address), method, destination.Weight, tunnel)
}

func ipvsadmTunnel(tunnel topology.Tunnel) string {
	switch tunnel.Type {
	case "gue":
		return fmt.Sprintf(" --tun-type gue --tun-port %d --tun-%s", tunnel.Port, tunnel.Checksum)
	case "gre":
		return " --tun-type gre --tun-" + tunnel.Checksum
	default:
		return " --tun-type ipip"
	}
}

// FlagNames spells the scheduler flags as ipvsadm accepts them.
func (s Scheduling) FlagNames() []string {
	spellings := [...]string{"flag-1", "flag-2", "flag-3"}
	if s.namesItsFlags() {
		spellings[0], spellings[1] = s.Scheduler+"-fallback", s.Scheduler+"-port"
	}
	var names []string
	for bit, name := range spellings {
		if s.Flags&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (s Scheduling) namesItsFlags() bool {
	return s.Scheduler == "sh" || s.Scheduler == "mh"
}
