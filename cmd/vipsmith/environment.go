package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/text/spell"
)

const variablePrefix = "VIPSMITH_"

func variableOf(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// A badSetting leaves a flag without the value that was meant for it.
type badSetting struct {
	flag string
	err  error
	// guess is the value of a variable that nearly names the flag.
	guess string
}

type badSettings []badSetting

func (bad badSettings) err() error {
	return errors.Join(slicesx.Map(bad, func(setting badSetting) error { return setting.err })...)
}

func (bad badSettings) concern(flags ...string) bool {
	return slices.ContainsFunc(bad, func(setting badSetting) bool { return slices.Contains(flags, setting.flag) })
}

// certain leaves out the near misses, which may be another program's variables.
func (bad badSettings) certain() badSettings {
	return slices.DeleteFunc(slices.Clone(bad), func(setting badSetting) bool { return setting.guess != "" })
}

// collect makes a value that does not parse a bad setting, and not the end of the command.
func (bad *badSettings) collect(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if _, repeatable := flag.Value.(pflag.SliceValue); !repeatable {
			flag.Value = lenientValue{flag.Value, flag.Name, bad}
		}
	})
}

type lenientValue struct {
	pflag.Value
	flag string
	bad  *badSettings
}

func (v lenientValue) Set(text string) error {
	if err := setFromText(v.Value, text); err != nil {
		*v.bad = append(*v.bad, badSetting{flag: v.flag, err: fmt.Errorf("invalid argument %q for \"--%s\" flag: %w", text, v.flag, err)})
	}
	return nil
}

func strictValue(flag *pflag.Flag) pflag.Value {
	if lenient, is := flag.Value.(lenientValue); is {
		return lenient.Value
	}
	return flag.Value
}

// variableValues lists the values of the settings, whole and as the items of a list.
func variableValues() (values []string) {
	for _, assignment := range os.Environ() {
		if name, value, _ := strings.Cut(assignment, "="); strings.HasPrefix(name, variablePrefix) {
			values = append(append(values, value), strings.Split(value, ",")...)
		}
	}
	return values
}

// readEnvironment sets each flag that the command line left out from its
// variable. Such a flag does not count as changed, so a variable that is meant
// for one command cannot clash with the flags of another.
func readEnvironment(flags *pflag.FlagSet) (bad badSettings) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		text := os.Getenv(variable)
		if text == "" || flag.Changed || flag.Name == "help" || flag.Name == "version" {
			return
		}
		if err := setFromText(strictValue(flag), text); err != nil {
			bad = append(bad, badSetting{flag: flag.Name, err: fmt.Errorf("invalid %s: %w", variable, err)})
		}
	})
	return bad
}

// isSet reports whether a flag was given, on the command line or by its variable.
func isSet(flags *pflag.FlagSet, name string) bool {
	return flags.Changed(name) || os.Getenv(variableOf(name)) != ""
}

// setFromText leaves a single value as it was if it fails.
func setFromText(value pflag.Value, text string) error {
	list, repeatable := value.(pflag.SliceValue)
	if !repeatable {
		previous := value.String()
		err := value.Set(text)
		if err != nil {
			_ = value.Set(previous) // a boolean has become false
		}
		return err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.TrimLeadingSpace = true
	values, err := reader.Read()
	if err != nil {
		return err
	}
	return list.Replace(values)
}

// misspeltVariables finds the near misses of a command's settings in the environment.
// For one that keeps running, a missing setting may mean no signatures, or no token.
func misspeltVariables(command *cobra.Command, flags *pflag.FlagSet) (bad badSettings) {
	for _, assignment := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(assignment, "=")
		if flag, isNear := meantFlag(name, command, flags); isNear && value != "" {
			bad = append(bad, badSetting{flag: flag, guess: value, err: fmt.Errorf("there is no setting %s: did you mean %s?", name, variableOf(flag))})
		}
	}
	return bad
}

// Kubernetes gives each pod such variables for a Service whose name starts with vipsmith.
var serviceLink = regexp.MustCompile(`^VIPSMITH_(.*_)?(SERVICE_.*|PORT|PORT_[0-9].*)$`)

var kindOfPath = regexp.MustCompile(`_(FILES?|PATH|DIR)$`)

// meantFlag takes no variable of another command's for a mistake, as they may share a file.
func meantFlag(variable string, command *cobra.Command, flags *pflag.FlagSet) (string, bool) {
	prefix, rest, _ := strings.Cut(strings.ReplaceAll(strings.ToUpper(variable), "-", "_"), "_")
	if _, isOurs := spell.Nearest(prefix, []string{variablePrefix}); !isOurs || serviceLink.MatchString(variable) || isVariable(variable, command.Root()) {
		return "", false
	}
	// Under any name, a list of keys that is passed over lets unsigned commits in.
	if flags.Lookup("trusted-keys") != nil && trustWords.MatchString(rest) {
		return "trusted-keys", true
	}
	var names, stems []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name != "help" {
			names, stems = append(names, flag.Name), append(stems, kindOfPath.ReplaceAllString(variableOf(flag.Name), "")[len(variablePrefix):])
		}
	})
	rest = strings.TrimPrefix(rest, strings.ToUpper(command.Name())+"_")
	stem := kindOfPath.ReplaceAllString(rest, "")
	// A short word is a letter or two from many others: STAGE is no slip for STATE_DIR.
	const minWord, minStem = 5, 7
	if meant, isNear := spell.Nearest(stem, stems); isNear && (meant == stem || len(stem) >= minStem) {
		return names[slices.Index(stems, meant)], true
	}
	if len(rest) < minWord {
		return "", false
	}
	return spell.Nearest(rest, names)
}

var trustWords = regexp.MustCompile(`(^|_)(TRUST(ED)?|KEYRING|(ALLOWED_)?SIGNERS)(_|$)|^((GPG|PGP|SSH|SIGNING)_)?KEYS(_FILE)?$`)

func isVariable(name string, command *cobra.Command) bool {
	flag := command.Flags().Lookup(strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, variablePrefix), "_", "-")))
	return (flag != nil && variableOf(flag.Name) == name) || slices.ContainsFunc(command.Commands(), func(c *cobra.Command) bool { return isVariable(name, c) })
}
