package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/reconcile"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// The kernel keeps the timeout as 32 bits of clock ticks, and lets it wrap.
	// This is ipvsadm's limit, which fits at every tick rate.
	maxPersistence = 31 * 24 * 60 * 60
	maxModuleName  = 15
)

var commands = map[reconcile.Kind]uint8{
	reconcile.AddService:        commandNewService,
	reconcile.EditService:       commandSetService,
	reconcile.DeleteService:     commandDeleteService,
	reconcile.AddDestination:    commandNewDestination,
	reconcile.EditDestination:   commandSetDestination,
	reconcile.DeleteDestination: commandDeleteDestination,
}

func genericRequest(family uint16, command uint8, flags int, attributes ...interface{ Serialize() []byte }) *nl.NetlinkRequest {
	const usualSize = 128
	request := nl.NewNetlinkRequest(int(family), flags)
	// Not nl.Genlmsg, which fills the reserved bytes with whatever follows it in memory.
	request.RawData = append(make([]byte, 0, usualSize), command, 1, 0, 0)
	for _, attribute := range attributes {
		request.AddRawData(attribute.Serialize())
	}
	return request
}

// nest is an attribute that holds others. It stands in for nl.RtAttr, whose
// allocations took longer than the kernel did to load a large table.
type nest []byte

func newNest(kind uint16) *nest {
	n := append(make(nest, 0, 96), 0, 0)
	n = binary.NativeEndian.AppendUint16(n, kind)
	return &n
}

func (n *nest) add(kind uint16, value ...byte) {
	*n = binary.NativeEndian.AppendUint16(*n, uint16(unix.NLA_HDRLEN+len(value)))
	*n = append(binary.NativeEndian.AppendUint16(*n, kind), value...)
	for len(*n)%unix.NLA_ALIGNTO != 0 {
		*n = append(*n, 0)
	}
}

func (n *nest) add16(kind, value uint16) {
	n.add(kind, binary.NativeEndian.AppendUint16(make([]byte, 0, 2), value)...)
}

func (n *nest) add32(kind uint16, value uint32) {
	n.add(kind, binary.NativeEndian.AppendUint32(make([]byte, 0, 4), value)...)
}

func (n *nest) addPort(kind, port uint16) { n.add(kind, byte(port>>8), byte(port)) }

func (n *nest) Serialize() []byte {
	binary.NativeEndian.PutUint16(*n, uint16(len(*n)))
	return *n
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
	var destination *nest
	switch command {
	case commandNewService, commandSetService:
		err = encodeScheduling(service, operation.Scheduling, operation.Frontend.Family)
	case commandNewDestination, commandSetDestination, commandDeleteDestination:
		destination, err = encodeDestinationAddress(operation.Destination.Address)
		if err == nil && command != commandDeleteDestination {
			err = encodeForwarding(destination, operation.Destination, operation.Frontend.Family)
		}
	}
	if err != nil {
		return nil, err
	}
	request := genericRequest(family, command, 0)
	request.AddRawData(service.Serialize())
	if destination != nil {
		request.AddRawData(destination.Serialize())
	}
	return request, nil
}

func encodeFrontend(frontend render.Frontend) (*nest, error) {
	family, err := families.number(frontend.Family)
	if err != nil {
		return nil, err
	}
	service := newNest(attrService)
	service.add16(serviceFamily, family)
	if frontend.Mark != 0 {
		service.add32(serviceMark, frontend.Mark)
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
	service.add16(serviceProtocol, protocol)
	service.add(serviceAddress, address.AsSlice()...)
	service.addPort(servicePort, frontend.Address.Port())
	return service, nil
}

func encodeScheduling(service *nest, scheduling render.Scheduling, family topology.Family) error {
	switch {
	case scheduling.Scheduler == "" || len(scheduling.Scheduler) > maxModuleName:
		return fmt.Errorf("a scheduler's name has 1 to %d characters", maxModuleName)
	case scheduling.Flags > schedulerFlagMask:
		return errors.New("there are only three scheduler flags")
	case scheduling.Persistence.Seconds > maxPersistence:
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
	service.add(serviceFlags, binary.NativeEndian.AppendUint32(nl.Uint32Attr(flags), math.MaxUint32)...)
	service.add(serviceScheduler, nl.ZeroTerminated(scheduling.Scheduler)...)
	service.add32(serviceTimeout, scheduling.Persistence.Seconds)
	service.add(serviceNetmask, netmask...)
	if scheduling.Engine != "" {
		service.add(serviceEngine, nl.ZeroTerminated(scheduling.Engine)...)
	}
	return nil
}

// encodeNetmask gives IPv4 a mask and IPv6 a prefix length, which the kernel
// demands even of a service that is not persistent.
func encodeNetmask(persistence render.Persistence, family topology.Family) ([]byte, error) {
	minLength, maxLength := uint8(0), uint8(32)
	if family == topology.IPv6 {
		minLength, maxLength = 1, 128
	}
	length := persistence.PrefixLength
	if persistence == (render.Persistence{}) {
		length = maxLength
	}
	switch {
	case length < minLength || length > maxLength:
		return nil, fmt.Errorf("an %s persistence prefix has %d to %d bits", family, minLength, maxLength)
	case family == topology.IPv6:
		return nl.Uint32Attr(uint32(length)), nil
	case persistence.Netmask.Is4():
		return persistence.Netmask.AsSlice(), nil
	default:
		return net.CIDRMask(int(length), 32), nil
	}
}

func encodeDestinationAddress(address netip.AddrPort) (*nest, error) {
	if !isPlain(address.Addr()) {
		return nil, fmt.Errorf("%s is not a plain address", address.Addr())
	}
	destination := newNest(attrDestination)
	destination.add16(destinationFamily, uint16(addressFamily(address.Addr())))
	destination.add(destinationAddress, address.Addr().AsSlice()...)
	destination.addPort(destinationPort, address.Port())
	return destination, nil
}

func encodeForwarding(attribute *nest, destination render.Destination, family topology.Family) error {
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
	attribute.add32(destinationMethod, uint32(method))
	attribute.add32(destinationWeight, destination.Weight)
	attribute.add32(destinationUpperThreshold, destination.MaxConnections)
	attribute.add32(destinationLowerThreshold, destination.MinConnections)
	if !tunnels {
		return nil // an edit that leaves the tunnel options out resets them
	}
	return encodeTunnel(attribute, destination.Tunnel)
}

func encodeTunnel(attribute *nest, tunnel topology.Tunnel) error {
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
	attribute.add(destinationTunnelType, uint8(kind))
	attribute.addPort(destinationTunnelPort, tunnel.Port)
	attribute.add16(destinationTunnelFlags, checksum)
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
