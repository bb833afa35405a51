package vrrp

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// accept checks the routers, and copies them out of the caller's reach.
func accept(routers []Router) ([]Router, error) {
	var problems []error
	accepted := make([]Router, len(routers))
	for i, r := range routers {
		if r.Family == topology.IPv6 {
			r.Version = 3
		}
		if r.Version != 2 {
			r.PasswordFile = ""
		}
		if err := r.validate(); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", r, err))
		}
		r.VIPs, r.Peers, r.Members, r.Track = slices.Clone(r.VIPs), slices.Clone(r.Peers), slices.Clone(r.Members), slices.Clone(r.Track)
		accepted[i] = r
	}
	return accepted, errors.Join(problems...)
}

func (r Router) validate() error {
	unit, longest := centisecond, 4095*centisecond
	if r.Version == 2 {
		unit, longest = time.Second, 255*time.Second
	}
	switch {
	case r.VRID == 0:
		return errors.New("a vrid is 1 to 255")
	case r.Family != topology.IPv4 && r.Family != topology.IPv6:
		return errors.New("the family is ipv4 or ipv6")
	case r.Version != 2 && r.Version != 3:
		return errors.New("the version is 2 or 3")
	case r.Priority == resignation || r.Priority == 255:
		return errors.New("a priority is 1 to 254")
	case r.Interval < unit || r.Interval > longest || r.Interval%unit != 0:
		return fmt.Errorf("version %d cannot carry an interval of %s: use a multiple of %s up to %s", r.Version, r.Interval, unit, longest)
	case r.Interface == "" && !r.Address.IsValid():
		return errors.New("it needs an interface or the gateway's address")
	case len(r.VIPs) == 0:
		return errors.New("it needs a VIP")
	}
	for _, vip := range r.VIPs {
		ip := vip.IP
		if !ip.IsGlobalUnicast() && !ip.IsLinkLocalUnicast() || ip.Is4In6() || ip.Zone() != "" || topology.FamilyOf(ip) != r.Family {
			return fmt.Errorf("%s is not a plain unicast address of its family", ip)
		}
	}
	return nil
}
