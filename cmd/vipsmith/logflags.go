package main

import (
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// logFlags are the flags of a command that keeps running.
type logFlags struct{ format, level *string }

func (f *logFlags) register(flags *pflag.FlagSet) {
	f.format = choiceFlag(flags, "log-format", "format of the log", "text", "json")
	f.level = choiceFlag(flags, "log-level", "least important messages to log", "info", "debug", "warn", "error")
}

func (f *logFlags) logger() *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(*f.level)) // the flag takes only these words
	options := &slog.HandlerOptions{Level: level}
	if *f.format == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
