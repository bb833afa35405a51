// Package build names the running program's version and commit.
package build

import (
	"cmp"
	"fmt"
	"runtime/debug"
)

// Name is the version, and the commit if the build knows it.
func Name() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	return nameOf(build)
}

func nameOf(build *debug.BuildInfo) string {
	settings := map[string]string{}
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	name, commit := cmp.Or(build.Main.Version, "(devel)"), settings["vcs.revision"]
	if commit == "" {
		return name
	}
	if settings["vcs.modified"] == "true" {
		commit += ", modified"
	}
	return fmt.Sprintf("%s (commit %s)", name, commit)
}
