package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// choice is a flag that takes one of a few words. The first is its default.
type choice struct {
	value string
	words []string
}

func choiceFlag(flags *pflag.FlagSet, name, usage string, words ...string) *string {
	c := &choice{value: words[0], words: words}
	flags.Var(c, name, usage)
	return &c.value
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(text string) error {
	if !slices.Contains(c.words, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	c.value = text
	return nil
}

// durationValue is a flag for a duration that is never negative, and may count days.
type durationValue struct {
	value   *time.Duration
	minimum time.Duration
}

func durationFlag(flags *pflag.FlagSet, value *time.Duration, name string, preset, minimum time.Duration, usage string) {
	*value = preset
	flags.Var(durationValue{value, minimum}, name, usage)
}

const day = 24 * time.Hour

func (s durationValue) Type() string { return "duration" }

func (s durationValue) String() string {
	switch {
	case *s.value == 0:
		return "0"
	case *s.value%day == 0:
		return fmt.Sprintf("%dd", *s.value/day)
	}
	return s.value.String()
}

var leadingDays = regexp.MustCompile(`^([0-9]{1,4})d(.*)$`)

func (s durationValue) Set(text string) error {
	days := 0
	if match := leadingDays.FindStringSubmatch(text); match != nil {
		days, _ = strconv.Atoi(match[1])
		text = "0s" + match[2]
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		return errors.New("write a duration such as 30s, 1h or 7d")
	}
	length += time.Duration(days) * day
	if length < s.minimum {
		return fmt.Errorf("use at least %s", s.minimum)
	}
	*s.value = length
	return nil
}

// mebibytes is a flag for an amount of memory.
type mebibytes struct{ bytes *int64 }

func (m mebibytes) Type() string   { return "size" }
func (m mebibytes) String() string { return fmt.Sprintf("%dMiB", *m.bytes>>20) }

var memorySize = regexp.MustCompile(`(?i)^([0-9]{1,7}) ?([mg])i?b?$`)

func (m mebibytes) Set(text string) error {
	match := memorySize.FindStringSubmatch(text)
	if match == nil {
		return errors.New("write a size such as 512MiB or 4GiB")
	}
	size, _ := strconv.ParseInt(match[1], 10, 64)
	if strings.EqualFold(match[2], "g") {
		size <<= 10
	}
	if size < 64 {
		return errors.New("use at least 64MiB")
	}
	*m.bytes = size << 20
	return nil
}

func hostFlag(flags *pflag.FlagSet, host *string) {
	flags.StringVar(host, "host", "", "the gateway's `NAME` (default: this machine's host name)")
}

func hostOrOwnName(host string) (string, error) {
	if host != "" {
		return host, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return "", fmt.Errorf("cannot read the host name (%w): give --host", err)
	}
	return host, nil
}
