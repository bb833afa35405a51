// Package namespace runs code inside a network namespace.
package namespace

import (
	"fmt"
	"runtime"

	"github.com/vishvananda/netns"
)

// Do calls f on a thread that is in the target namespace, or where it is when
// target is netns.None(). Sockets, files under /proc/sys/net and child
// processes that f makes stay there. Goroutines that it starts are outside.
func Do(target netns.NsHandle, f func() error) error {
	if !target.IsOpen() {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	origin, err := netns.Get()
	if err != nil {
		return fmt.Errorf("find the current network namespace: %w", err)
	}
	defer origin.Close()
	if err := netns.Set(target); err != nil {
		return fmt.Errorf("enter a network namespace, which needs CAP_SYS_ADMIN: %w", err)
	}
	defer func() {
		// Any goroutine may get this thread next, and would change the wrong network.
		if err := netns.Set(origin); err != nil {
			panic(fmt.Sprintf("leave a network namespace: %v", err))
		}
	}()
	return f()
}
