// Package schema holds the CUE schema of a topology repository, and evaluates
// a directory of documents into the values of a layer.
//
// Evaluation reads only the files that it is given, but nothing bounds
// its time or memory. Run it in a child process if the documents are not trusted.
package schema

import (
	"bytes"
	_ "embed"
	"fmt"
	"regexp"
	"strconv"
)

// The fixed names of a topology repository.
const (
	FileName      = "vipsmith.cue"
	ModuleFile    = "cue.mod/module.cue"
	Package       = "topology"
	PolicyPackage = "policy"
)

// FormatVersion is the newest repository format that this build reads.
const FormatVersion = 1

//go:embed vipsmith.cue
var source []byte

// File returns the content of vipsmith.cue.
func File() []byte {
	return bytes.Clone(source)
}

// Module returns the content of a new repository's cue.mod/module.cue.
func Module() []byte {
	return []byte("module: \"vipsmith.example/topology\"\nlanguage: version: \"v0.16.0\"\n")
}

var formatLine = regexp.MustCompile(`(?m)^#FormatVersion:\s*([0-9]{1,9})\b`)

// FormatOf returns the format version that a repository's vipsmith.cue declares.
func FormatOf(file []byte) int {
	match := formatLine.FindSubmatch(file)
	if match == nil {
		return 1
	}
	version, _ := strconv.Atoi(string(match[1]))
	return version
}

// definitions returns the schema without its top-level constraints. Documents
// can still use #Service and the rest, but package topology checks their values:
// it is faster, finds every error at once, and knows the near misses.
func definitions() []byte {
	before, _, _ := bytes.Cut(source, []byte("// The top level of a document."))
	return before
}

var definitionName = regexp.MustCompile(`(?m)^#\w+:`)

// openDefinitions returns a schema whose definitions accept anything.
func openDefinitions() []byte {
	open := []byte("package " + Package + "\n")
	for _, name := range definitionName.FindAll(source, -1) {
		open = fmt.Appendf(open, "%s _\n", name)
	}
	return open
}
