package kernel

import "net/netip"

// InterfaceAddress is an address that the host holds.
type InterfaceAddress struct {
	// Prefix has the address itself, and the length of its subnet.
	Prefix    netip.Prefix
	Interface string
	// Primary says that it is the first of its family on a real link.
	Primary bool
}

// Route is a prefix, and an interface that leads to it.
type Route struct {
	Prefix    netip.Prefix
	Interface string
}
