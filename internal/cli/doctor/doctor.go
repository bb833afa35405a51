// Package doctor checks whether a host can run its plan, and says how to mend
// what it finds. It only reads: it loads no module, and writes no state.
package doctor

import (
	"github.com/vipsmith/vipsmith/agent"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
)

// Settings are those with which the agent runs, or will run.
type Settings struct {
	// Config has no Sources if none is set.
	agent.Config
	Limits sandbox.Limits
	// User runs the agent. Empty means that of vipsmith.service or, on a host
	// without the unit, the caller.
	User string
	// Files are those that the agent's flags name.
	Files []File

	// EnvFile is where the service's settings belong. Incomplete says that it
	// exists, and could not be read.
	EnvFile    string
	Incomplete bool
	// Origin says where the settings come from.
	Origin string
	// Findings are about the settings themselves.
	Findings []Finding
}

// File is one that the agent reads, with the flag that names it.
type File struct{ Flag, Path string }
