package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/system/build"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Name this build and its commit",
		Long: `Print this build's version, its commit, and whether the tree was modified.

A build that was not made in a git checkout knows no commit.`,
		Args: cobra.NoArgs,
		Run:  func(*cobra.Command, []string) { fmt.Println("vipsmith version", version()) },
	}
}

func version() string {
	return fmt.Sprintf("%s %s %s/%s", build.Name(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
