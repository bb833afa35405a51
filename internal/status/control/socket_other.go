//go:build !linux

package control

import (
	"net"
	"path/filepath"
)

func withSocketPath(dir string, use func(path string) error) error {
	return use(filepath.Join(dir, socketName))
}

// The agent runs only on Linux.
func isTrusted(*net.UnixConn) bool { return false }
