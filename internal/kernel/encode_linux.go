package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink/nl"

	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// The kernel keeps the timeout as 32 bits of clock ticks, and lets it wrap.
	// This is ipvsadm's limit, which fits at every tick rate.
	longestPersistence = 31 * 24 * 60 * 60
	longestModuleName  = 15
)

var commands = map[reconcile.Kind]uint8{
	reconcile.AddService:        commandNewService,
	reconcile.EditService:       commandSetService,
	reconcile.DeleteService:     commandDeleteService,
	reconcile.AddDestination:    commandNewDestination,
	reconcile.EditDestination:   commandSetDestination,
	reconcile.DeleteDestination: commandDeleteDestination,
}

func genericRequest(family uint16, command uint8, flags int, attributes ...*nl.RtAttr) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(int(family), flags)
	// Not nl.Genlmsg, which fills the reserved bytes with whatever follows it in memory.
	request.AddRawData([]byte{command, 1, 0, 0})
	for _, attribute := range attributes {
		request.AddRawData(attribute.Serialize())
	}
	return request
}

// encodeOperation refuses what the kernel would store as something else, or
// reject with a bare EINVAL.
func encodeOperation(family uint16, operation reconcile.Operation) (*nl.NetlinkRequest, error) {
	command, known := commands[operation.Kind]
	if !known {
		return nil, fmt.Errorf("unknown kind of operation %q", operation.Kind)
	}
	service, err := encodeFrontend(operation.Frontend)
	if err != nil {
		return nil, err
	}
	attributes := []*nl.RtAttr{service}
	switch command {
	case commandNewService, commandSetService:
		err = encodeScheduling(service, operation.Scheduling, operation.Frontend.Family)
	case commandNewDestination, commandSetDestination, commandDeleteDestination:
		var destination *nl.RtAttr
		destination, err = encodeDestinationAddress(operation.Destination.Address)
		if err == nil && command != commandDeleteDestination {
			err = encodeForwarding(destination, operation.Destination, operation.Frontend.Family)
		}
		attributes = append(attributes, destination)
	}
	if err != nil {
		return nil, err
	}
	return genericRequest(family, command, 0, attributes...), nil
}

func encodeFrontend(frontend render.Frontend) (*nl.RtAttr, error) {
	family, err := families.number(frontend.Family)
	if err != nil {
		return nil, err
	}
	service := nl.NewRtAttr(attrService, nil)
	service.AddRtAttr(serviceFamily, nl.Uint16Attr(family))
	if frontend.Mark != 0 {
		service.AddRtAttr(serviceMark, nl.Uint32Attr(frontend.Mark))
		return service, nil
	}
	protocol, err := protocols.number(frontend.Protocol)
	if err != nil {
		return nil, err
	}
	address := frontend.Address.Addr()
	if !isPlain(address) || topology.FamilyOf(address) != frontend.Family {
		return nil, fmt.Errorf("%s is not a plain %s address", address, frontend.Family)
	}
	service.AddRtAttr(serviceProtocol, nl.Uint16Attr(protocol))
	service.AddRtAttr(serviceAddress, address.AsSlice())
	service.AddRtAttr(servicePort, nl.BEUint16Attr(frontend.Address.Port()))
	return service, nil
}

func encodeScheduling(service *nl.RtAttr, scheduling render.Scheduling, family topology.Family) error {
	switch {
	case scheduling.Scheduler == "" || len(scheduling.Scheduler) > longestModuleName:
		return fmt.Errorf("a scheduler's name has 1 to %d characters", longestModuleName)
	case scheduling.Flags > schedulerFlagMask:
		return errors.New("there are only three scheduler flags")
	case scheduling.Persistence.Seconds > longestPersistence:
		return errors.New("persistence lasts at most 31 days")
	}
	netmask, err := encodeNetmask(scheduling.Persistence, family)
	if err != nil {
		return err
	}
	flags := uint32(scheduling.Flags) << schedulerFlagShift
	if scheduling.Persistence != (render.Persistence{}) {
		flags |= flagPersistent
	}
	if scheduling.OnePacket {
		flags |= flagOnePacket
	}
	// The second word is a mask: an edit keeps the flags that it leaves out.
	service.AddRtAttr(serviceFlags, binary.NativeEndian.AppendUint32(nl.Uint32Attr(flags), math.MaxUint32))
	service.AddRtAttr(serviceScheduler, nl.ZeroTerminated(scheduling.Scheduler))
	service.AddRtAttr(serviceTimeout, nl.Uint32Attr(scheduling.Persistence.Seconds))
	service.AddRtAttr(serviceNetmask, netmask)
	if scheduling.Engine != "" {
		service.AddRtAttr(serviceEngine, nl.ZeroTerminated(scheduling.Engine))
	}
	return nil
}

// encodeNetmask gives IPv4 a mask and IPv6 a prefix length, which the kernel
// demands even of a service that is not persistent.
func encodeNetmask(persistence render.Persistence, family topology.Family) ([]byte, error) {
	shortest, longest := uint8(0), uint8(32)
	if family == topology.IPv6 {
		shortest, longest = 1, 128
	}
	length := persistence.PrefixLength
	if persistence == (render.Persistence{}) {
		length = longest
	}
	switch {
	case length < shortest || length > longest:
		return nil, fmt.Errorf("an %s persistence prefix has %d to %d bits", family, shortest, longest)
	case family == topology.IPv6:
		return nl.Uint32Attr(uint32(length)), nil
	case persistence.Netmask.Is4():
		return persistence.Netmask.AsSlice(), nil
	default:
		return net.CIDRMask(int(length), 32), nil
	}
}

func encodeDestinationAddress(address netip.AddrPort) (*nl.RtAttr, error) {
	if !isPlain(address.Addr()) {
		return nil, fmt.Errorf("%s is not a plain address", address.Addr())
	}
	destination := nl.NewRtAttr(attrDestination, nil)
	destination.AddRtAttr(destinationFamily, nl.Uint16Attr(uint16(addressFamily(address.Addr()))))
	destination.AddRtAttr(destinationAddress, address.Addr().AsSlice())
	destination.AddRtAttr(destinationPort, nl.BEUint16Attr(address.Port()))
	return destination, nil
}

func encodeForwarding(attribute *nl.RtAttr, destination render.Destination, family topology.Family) error {
	tunnels := destination.Method == topology.MethodTunnel
	switch {
	case !tunnels && topology.FamilyOf(destination.Address.Addr()) != family:
		return errors.New(`only the method "tunnel" reaches a destination of the other family`)
	case max(destination.Weight, destination.MaxConnections) > math.MaxInt32:
		return fmt.Errorf("weight and maxConnections are at most %d", math.MaxInt32)
	case destination.MinConnections > destination.MaxConnections:
		return errors.New("minConnections needs a maxConnections that is no lower")
	}
	method, err := methods.number(destination.Method)
	if err != nil {
		return err
	}
	attribute.AddRtAttr(destinationMethod, nl.Uint32Attr(uint32(method)))
	attribute.AddRtAttr(destinationWeight, nl.Uint32Attr(destination.Weight))
	attribute.AddRtAttr(destinationUpperThreshold, nl.Uint32Attr(destination.MaxConnections))
	attribute.AddRtAttr(destinationLowerThreshold, nl.Uint32Attr(destination.MinConnections))
	if !tunnels {
		return nil // an edit that leaves the tunnel options out resets them
	}
	return encodeTunnel(attribute, destination.Tunnel)
}

func encodeTunnel(attribute *nl.RtAttr, tunnel topology.Tunnel) error {
	if tunnel.Type == "gue" && tunnel.Port == 0 {
		return errors.New("a gue tunnel needs a port")
	}
	kind, err := tunnelTypes.number(tunnel.Type)
	if err != nil {
		return err
	}
	checksum, err := checksums.number(tunnel.Checksum)
	if err != nil {
		return err
	}
	attribute.AddRtAttr(destinationTunnelType, nl.Uint8Attr(uint8(kind)))
	attribute.AddRtAttr(destinationTunnelPort, nl.BEUint16Attr(tunnel.Port))
	attribute.AddRtAttr(destinationTunnelFlags, nl.Uint16Attr(checksum))
	return nil
}

// isPlain is false for an address that would not read back the same.
func isPlain(address netip.Addr) bool {
	return address.IsValid() && address.Zone() == ""
}

func addressFamily(address netip.Addr) int {
	if address.Is4() {
		return nl.FAMILY_V4
	}
	return nl.FAMILY_V6
}
