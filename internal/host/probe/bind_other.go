//go:build !linux

package probe

import (
	"errors"
	"net/netip"
	"syscall"
)

func bind(syscall.RawConn, netip.Addr) (uint16, error) { return 0, errors.ErrUnsupported }
