//go:build !linux

package health

import (
	"context"
	"errors"
	"os/exec"
)

func runDetached(context.Context, *exec.Cmd) error { return errors.ErrUnsupported }
