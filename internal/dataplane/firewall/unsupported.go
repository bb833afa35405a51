//go:build !linux

package firewall

import (
	"context"
	"fmt"
	"runtime"
)

var errNotLinux = fmt.Errorf("nftables is part of Linux, and this is %s", runtime.GOOS)

// Watch exists here so that the authoring commands build.
type Watch struct{}

func (*Watch) Changed() bool { return false }
func (*Watch) Expect()       {}
func (*Watch) Start()        {}
func (*Watch) Close()        {}

func Apply(context.Context, *Set) (Change, error)        { return Change{}, errNotLinux }
func ApplyChanges(context.Context, *Set) (Change, error) { return Change{}, errNotLinux }
func Diff(context.Context, *Set) (Change, error)         { return Change{}, errNotLinux }
func HasOthersNAT(context.Context) (bool, error)         { return false, errNotLinux }

func ForgetFlows(func(Flow) bool) (uint, error) { return 0, errNotLinux }
