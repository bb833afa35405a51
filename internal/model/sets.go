package model

import (
	"net/netip"
	"slices"

	"github.com/vipsmith/vipsmith/render"
)

// SetOf returns some values as a set.
func SetOf[T comparable](values []T) map[T]bool {
	set := make(map[T]bool, len(values))
	for _, value := range values {
		set[value] = true
	}
	return set
}

// Without returns a copy of a list that lacks some values, and nil if none is left.
func Without[T comparable](values, unwanted []T) (rest []T) {
	isUnwanted := SetOf(unwanted)
	for _, value := range values {
		if !isUnwanted[value] {
			rest = append(rest, value)
		}
	}
	return rest
}

// Union returns a list with the further values that it lacks.
func Union[T comparable](values, more []T) []T { return slices.Concat(values, Without(more, values)) }

// IPs returns the set of some VIPs' addresses.
func IPs(vips []render.Address) map[netip.Addr]bool {
	ips := make(map[netip.Addr]bool, len(vips))
	for _, vip := range vips {
		ips[vip.IP] = true
	}
	return ips
}
