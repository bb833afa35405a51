package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletions tells the shell what each flag and argument takes, by the name
// that the help gives it. Left alone, cobra offers files for everything.
func addCompletions(root *cobra.Command) {
	for _, command := range root.Commands() {
		if command.ValidArgs == nil && command.ValidArgsFunction == nil {
			_, arguments, _ := strings.Cut(command.Use, " ")
			command.ValidArgsFunction = completionOf(strings.Trim(arguments, "[]."))
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			placeholder, _ := pflag.UnquoteUsage(flag)
			complete := completionOf(placeholder)
			if words, isChoice := strictValue(flag).(*choice); isChoice {
				complete = cobra.FixedCompletions(words.words, cobra.ShellCompDirectiveNoFileComp)
			}
			_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // a flag that has its own keeps it
		})
	}
}

func completionOf(placeholder string) cobra.CompletionFunc {
	switch placeholder {
	case "FILE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIR", "SOURCE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return cobra.NoFileCompletions
}
