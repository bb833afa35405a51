package kernel

import (
	"github.com/moby/ipvs"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/topology"
)

// The numbers in this file are those of the kernel's linux/ip_vs.h.

const (
	commandNewService = iota + 1
	commandSetService
	commandDeleteService
	commandGetService
	commandNewDestination
	commandSetDestination
	commandDeleteDestination
	commandGetDestination
	commandNewDaemon
	commandDeleteDaemon
	commandGetDaemon

	commandGetInfo = 15
)

// Attributes of a command.
const (
	attrService = iota + 1
	attrDestination
	attrDaemon
)

// Attributes of a sync daemon.
const (
	daemonState = iota + 1
	daemonInterface
	daemonID
	_ // longest message
	daemonGroup4
	daemonGroup6
	daemonPort
)

// Attributes of a service.
const (
	serviceFamily = iota + 1
	serviceProtocol
	serviceAddress
	servicePort
	serviceMark
	serviceScheduler
	serviceFlags
	serviceTimeout
	serviceNetmask
	_ // 32-bit counters
	serviceEngine
	serviceCounters
)

// Attributes of a destination.
const (
	destinationAddress = iota + 1
	destinationPort
	destinationMethod
	destinationWeight
	destinationUpperThreshold
	destinationLowerThreshold
	destinationActive
	destinationInactive
	destinationPersistent
	_ // 32-bit counters
	destinationFamily
	destinationCounters
	destinationTunnelType
	destinationTunnelPort
	destinationTunnelFlags

	attributeLimit
)

// Attributes of a set of counters.
const (
	counterConnections = iota + 1
	counterPacketsIn
	counterPacketsOut
	counterBytesIn
	counterBytesOut
)

// Bits of serviceFlags.
const (
	flagPersistent = 0x1
	flagOnePacket  = 0x4

	schedulerFlagShift = 3
	schedulerFlagMask  = 0b111
)

var (
	families  = enum[topology.Family]{"family", map[uint16]topology.Family{unix.AF_INET: topology.IPv4, unix.AF_INET6: topology.IPv6}}
	protocols = enum[topology.Protocol]{"protocol", map[uint16]topology.Protocol{
		unix.IPPROTO_TCP: topology.TCP, unix.IPPROTO_UDP: topology.UDP, unix.IPPROTO_SCTP: topology.SCTP,
	}}
	methods = enum[topology.Method]{"method", map[uint16]topology.Method{
		ipvs.ConnFwdMasq: topology.MethodNAT, ipvs.ConnFwdTunnel: topology.MethodTunnel, ipvs.ConnFwdDirectRoute: topology.MethodDirect,
	}}
	syncStates  = enum[model.SyncState]{"state", map[uint16]model.SyncState{1: model.SyncMaster, 2: model.SyncBackup}}
	tunnelTypes = enum[string]{"tunnel", map[uint16]string{0: "ipip", 1: "gue", 2: "gre"}}
	checksums   = enum[string]{"checksum", map[uint16]string{0: "nocsum", 1: "csum", 2: "remcsum"}}
)
