package reconcile

import (
	"fmt"
	"net/netip"

	"github.com/vipsmith/vipsmith/render"
)

// AddressOperation adds a static VIP to an interface, or deletes it.
type AddressOperation struct {
	Address render.Address
	Delete  bool
}

// String describes the operation on one line.
func (o AddressOperation) String() string {
	prefix := netip.PrefixFrom(o.Address.IP, o.Address.IP.BitLen())
	if o.Delete {
		return fmt.Sprintf("delete address %s from %s", prefix, o.Address.Interface)
	}
	return fmt.Sprintf("add address %s to %s", prefix, o.Address.Interface)
}

// DiffAddresses is Diff for static VIPs: it adds the missing ones, and then
// deletes those that are owned and not desired, so a VIP that changes interface
// is never absent. Every address must name its interface.
func DiffAddresses(desired, observed []render.Address, owns func(render.Address) bool) []AddressOperation {
	present := make(map[render.Address]bool, len(observed))
	for _, address := range observed {
		present[address] = true
	}
	var operations []AddressOperation
	wanted := make(map[render.Address]bool, len(desired))
	for _, address := range desired {
		if !present[address] && !wanted[address] {
			operations = append(operations, AddressOperation{Address: address})
		}
		wanted[address] = true
	}
	for _, address := range observed {
		if !wanted[address] && owns(address) {
			operations = append(operations, AddressOperation{Address: address, Delete: true})
		}
	}
	return operations
}
