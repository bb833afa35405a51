package health

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func probeInterface(name string) error {
	link, err := netlink.LinkByName(name)
	if _, isMissing := errors.AsType[netlink.LinkNotFoundError](err); isMissing {
		return fmt.Errorf("there is no interface %q", name)
	}
	if err != nil {
		return fmt.Errorf("read the interface %s: %w", name, err)
	}
	// IFF_RUNNING can lag the carrier by a second, but it alone shows a dormant link.
	const carrier = unix.IFF_LOWER_UP | unix.IFF_RUNNING
	switch flags := link.Attrs().RawFlags; {
	case flags&unix.IFF_UP == 0:
		return fmt.Errorf("the interface %s is down", name)
	case flags&carrier != carrier:
		return fmt.Errorf("the interface %s has no carrier", name)
	}
	return nil
}
