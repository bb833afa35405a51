//go:build !linux

package doctor

import (
	"context"
	"fmt"
	"runtime"
)

// Examine needs Linux.
func Examine(context.Context, Settings) (*Report, error) {
	return nil, fmt.Errorf(`doctor checks a gateway, which needs Linux, and this is %s: run it there, or use "vipsmith check" for the repository`, runtime.GOOS)
}
