//go:build !linux

package vrrp

import (
	"context"
	"fmt"
	"runtime"

	"github.com/vipsmith/vipsmith/internal/model"
)

var errNotLinux = fmt.Errorf("VRRP needs Linux, and this is %s: run the agent on a Linux host", runtime.GOOS)

// Speaker exists here so that the authoring commands build. It cannot be started.
type Speaker struct{}

func Start(Options) (*Speaker, error) { return nil, errNotLinux }

func (*Speaker) Apply([]Router) error           { return errNotLinux }
func (*Speaker) Status() []model.RouterStatus   { return nil }
func (*Speaker) Changed() <-chan struct{}       { return nil }
func (*Speaker) Handover(context.Context) error { return errNotLinux }
func (*Speaker) Resume()                        {}
func (*Speaker) Leave() error                   { return errNotLinux }
func (*Speaker) Pause() error                   { return errNotLinux }
func (*Speaker) Close() error                   { return errNotLinux }
