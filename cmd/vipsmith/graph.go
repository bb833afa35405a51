package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/vipsmith/vipsmith/internal/cli/graph"
)

func newGraphCommand() *cobra.Command {
	var sources sourceFlags
	var options graph.Options
	command := &cobra.Command{
		Use:     "graph",
		Short:   "Draw the clusters, neighbors, gateways, pools and services",
		Example: "  vipsmith graph > topology.mmd\n  vipsmith graph --format dot | dot -Tsvg > topology.svg",
		Args:    cobra.NoArgs,
	}
	flags := command.Flags()
	sources.register(flags)
	format := choiceFlag(flags, "format", "the language of the drawing", "mermaid", "dot")
	flags.StringSliceVar(&options.Clusters, "cluster", nil, "draw only the cluster of this `NAME`, and its neighbors' gateways; repeatable")
	flags.BoolVar(&options.Backends, "backends", false, "also draw each service's backends")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return sources.with(command.Context(), func(w *workspace) error {
			fleet, err := w.inspect(command.Context(), "")
			if err != nil {
				return err
			}
			fmt.Fprint(os.Stderr, fleet.Warnings)
			_, shared := fleet.View("")
			drawing, err := graph.New(shared, fleet.Values, options)
			if err != nil {
				return err
			}
			text := drawing.Mermaid
			if *format == "dot" {
				text = drawing.DOT
			}
			_, err = fmt.Print(text())
			return err
		})
	}
	return command
}
