package main

import "github.com/spf13/cobra"

func hostCommands() []*cobra.Command { return nil }
