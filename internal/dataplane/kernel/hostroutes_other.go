//go:build !linux

package kernel

import (
	"context"
	"net"

	"github.com/vipsmith/vipsmith/topology"
)

func (*Network) SetRoute(context.Context, topology.HostRoute, bool) error { return errNotLinux }
func (*Network) SetRule(context.Context, topology.HostRule, bool) error   { return errNotLinux }
func (*Network) DeleteMacvlan(context.Context, string) error              { return errNotLinux }
func (*Network) AddMacvlan(context.Context, string, string, net.HardwareAddr) (bool, error) {
	return false, errNotLinux
}
