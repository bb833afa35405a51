//go:build !linux

package snat

import (
	"context"
	"fmt"
	"runtime"
)

// Apply fails unless nothing is desired.
func (t Table) Apply(ctx context.Context, desired []Pair) (Change, error) {
	return t.Diff(ctx, desired)
}

// Diff fails unless nothing is desired.
func (Table) Diff(_ context.Context, desired []Pair) (Change, error) {
	if len(desired) > 0 {
		return Change{}, fmt.Errorf(`"snat" needs Linux, and this is %s`, runtime.GOOS)
	}
	return Change{}, nil
}
