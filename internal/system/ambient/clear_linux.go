package ambient

import (
	"errors"

	"golang.org/x/sys/unix"
)

func clearOnThread() error {
	err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	if errors.Is(err, unix.EINVAL) { // this kernel, or an emulation of one, has no such set
		return nil
	}
	return err
}
