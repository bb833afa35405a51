package keepalived

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// An Includer returns the files that a pattern names, in order, as seen from
// the file that holds the include.
type Includer func(from, pattern string) ([]draft.File, error)

// FromDisk includes regular files. Absolute patterns are taken below root, if there is one.
func FromDisk(root string) Includer {
	return func(from, pattern string) ([]draft.File, error) {
		base := filepath.Dir(from)
		if strings.HasPrefix(pattern, "/") {
			base = root
		}
		names, err := filepath.Glob(filepath.Join(globSpecials.ReplaceAllString(base, "[$0]"), pattern))
		if err != nil {
			return nil, err
		}
		var files []draft.File
		for _, name := range names {
			// As for glob(3), a wildcard does not match a leading dot.
			hidden := strings.HasPrefix(filepath.Base(name), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
			if info, err := os.Stat(name); hidden || (err == nil && !info.Mode().IsRegular()) {
				continue
			}
			content, err := os.ReadFile(name)
			if err != nil {
				return nil, err
			}
			files = append(files, draft.NewFile(name, content))
		}
		return files, nil
	}
}

var (
	globSpecials = regexp.MustCompile(`[*?\[]`)
	alternatives = regexp.MustCompile(`\{([^{}]*)\}`)
)

// expandBraces turns "a{b,c}" into "ab" and "ac", from the innermost braces out.
func expandBraces(pattern string) []string {
	const maxPatterns = 1000
	patterns := []string{pattern}
	for i := 0; i < len(patterns) && len(patterns) < maxPatterns; {
		span := alternatives.FindStringIndex(patterns[i])
		if span == nil {
			i++
			continue
		}
		var expanded []string
		for choice := range strings.SplitSeq(patterns[i][span[0]+1:span[1]-1], ",") {
			if next := patterns[i][:span[0]] + choice + patterns[i][span[1]:]; !slices.Contains(patterns, next) {
				expanded = append(expanded, next)
			}
		}
		patterns = slices.Replace(patterns, i, i+1, expanded...)
	}
	return patterns
}

func (e *expander) includeFiles(pattern string, at topology.Position) {
	const advice = "a relative path starts at this file's directory, and an absolute one at --root"
	var files []draft.File
	for _, alternative := range expandBraces(pattern) {
		some, err := e.include(e.open[len(e.open)-1], alternative)
		if err != nil {
			e.report.Errorf(at, "cannot include %s: %v", draft.Quote(pattern), err).Fix(advice)
			return
		}
		files = append(files, some...)
	}
	if len(files) == 0 && strings.ContainsAny(pattern, "*?[{") {
		e.report.Losef(at, "include %s matches no file here", draft.Quote(pattern)).Fix(advice)
	} else if len(files) == 0 {
		e.report.Errorf(at, "there is no file %s to include", draft.Quote(pattern)).Fix(advice)
	}
	for _, file := range files {
		// The depth catches a loop through symbolic links, which gives ever new names.
		looped := slices.ContainsFunc(e.open, func(name string) bool { return filepath.Clean(name) == filepath.Clean(file.Name) })
		if !e.stopped && (looped || len(e.open) > maxNesting) {
			e.stop(at, "this include leads back to %s", file.Name).Fix("delete it, or narrow its pattern")
		}
		if e.stopped {
			return
		}
		e.file(file)
	}
}
