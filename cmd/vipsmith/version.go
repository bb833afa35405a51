package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Name this build",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println("vipsmith version", version()) },
	}
}

func version() string {
	name := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		// For a build from a clone, the go command puts the commit in here.
		name = cmp.Or(build.Main.Version, name)
	}
	return fmt.Sprintf("%s %s %s/%s", name, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
