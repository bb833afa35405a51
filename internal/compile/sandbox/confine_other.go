//go:build !linux

package sandbox

import "os"

func ownProgram() (string, error) { return os.Executable() }

func confine(int64) {}
