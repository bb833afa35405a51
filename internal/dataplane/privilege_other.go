//go:build !linux

package dataplane

func privileged() bool { return false }
