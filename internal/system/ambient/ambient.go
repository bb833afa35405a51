// Package ambient keeps this process's ambient capabilities from its children.
//
// systemd gives the service its capabilities that way, and every program that it
// runs would inherit them. The children of root have root's powers regardless.
package ambient

import (
	"fmt"
	"os/exec"
	"runtime"
)

// Start is command.Start, for a child that gets no ambient capability.
func Start(command *exec.Cmd) error {
	// The set belongs to the thread. It matters only at an exec, so it can stay empty.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := clearOnThread(); err != nil {
		return fmt.Errorf("drop the ambient capabilities: %w", err)
	}
	return command.Start()
}
