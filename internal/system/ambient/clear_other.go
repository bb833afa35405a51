//go:build !linux

package ambient

func clearOnThread() error { return nil }
