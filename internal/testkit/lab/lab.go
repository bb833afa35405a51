// Package lab builds small networks for tests, on Linux and as root. A Host is
// a network namespace, and a Segment is a switch between hosts.
//
// The namespaces have no names, and live only as long as the test holds them
// open. So tests and packages may run in parallel with the same addresses, a
// killed test leaves nothing behind, and no packet reaches the real network.
//
// Methods that set things up fail the test, so call them from its goroutine.
// Those that return an error are safe anywhere.
package lab

import (
	"os"
	"testing"
	"time"
)

const (
	// maxWait is generous because an emulated guest is slow.
	maxWait      = 90 * time.Second
	pollInterval = 10 * time.Millisecond
	maxPause     = 500 * time.Millisecond
)

// Eventually calls check until it returns nil. If that takes too long, it fails
// the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(maxWait)
	for {
		started := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %s: %v", maxWait, err)
		}
		// A costly check must leave the processor to whatever it waits for.
		time.Sleep(min(max(pollInterval, 10*time.Since(started)), maxPause))
	}
}

// CannotRun skips the test for the given reason. In CI it fails it instead, so
// that a green run means that everything ran.
func CannotRun(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test cannot run: %s", reason)
	}
	t.Skipf("this test cannot run: %s", reason)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
