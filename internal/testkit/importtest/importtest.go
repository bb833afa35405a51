// Package importtest takes an imported document through CUE and the renderer, for tests.
package importtest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cuelang.org/go/cue/format"
	"github.com/google/go-cmp/cmp"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
	"github.com/vipsmith/vipsmith/render"
	"github.com/vipsmith/vipsmith/schema"
)

// Result is one import.
type Result struct {
	t        testing.TB
	document *draft.Node
	draft.Report
}

// Run imports and verifies, as the command does.
func Run(t testing.TB, convert func(*draft.Report) *draft.Node) *Result {
	r := &Result{t: t}
	if r.document = convert(&r.Report); !r.HasErrors() {
		draft.Verify(r.document, &r.Report)
	}
	return r
}

// CUE returns the document without its package clause. There must be no errors.
func (r *Result) CUE() string {
	r.t.Helper()
	if r.HasErrors() {
		r.t.Fatal(r.Errors().Sorted())
	}
	text, err := draft.Format(r.document)
	if err != nil {
		r.t.Fatal(err)
	}
	if again, err := format.Source(text); err != nil || string(again) != string(text) {
		r.t.Fatalf("cue fmt would change the document (%v):\n%s", err, cmp.Diff(string(text), string(again)))
	}
	return strings.TrimPrefix(string(text), "package "+schema.Package+"\n")
}

// Plan evaluates the CUE text, and renders a host from it.
func (r *Result) Plan(host string) *render.HostPlan {
	r.t.Helper()
	return fleettest.Plan(r.t, host, r.CUE())
}

// WantTable compares a host's table with rules in any order.
func (r *Result) WantTable(host, rules string) {
	r.t.Helper()
	if diff := cmp.Diff(SortedLines(rules), SortedLines(string(r.Plan(host).Table().IPVSAdm()))); diff != "" {
		r.t.Errorf("table (-want +got):\n%s", diff)
	}
}

// WantFinding looks for a diagnostic at "FILE:LINE" that holds some text.
func (r *Result) WantFinding(place, text string) {
	r.t.Helper()
	for _, d := range r.Diagnostics {
		if strings.HasPrefix(d.String(), place+":") && strings.Contains(d.String(), text) {
			return
		}
	}
	r.t.Errorf("no finding at %s says %q:\n%s", place, text, r.Sorted())
}

// WantError is WantFinding for an import that must fail.
func (r *Result) WantError(place, text string) {
	r.t.Helper()
	(&Result{t: r.t, Report: draft.Report{Diagnostics: r.Errors()}}).WantFinding(place, text)
}

// WantValidOrDiagnosed holds for any input: every finding has a place, and
// without errors the CUE text renders.
func (r *Result) WantValidOrDiagnosed() {
	r.t.Helper()
	for _, d := range r.Diagnostics {
		if d.Position.File == "" || d.Position.Line < 1 || d.Position.Column < 1 {
			r.t.Errorf("a finding has no place: %s", d)
		}
	}
	if !r.HasErrors() {
		r.Plan("")
	}
}

// SortedLines returns the lines that are not blank, without their indentation.
func SortedLines(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

// File reads a fixture, and names it without its directory.
func File(t testing.TB, path string) draft.File {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return draft.NewFile(filepath.Base(path), content)
}

// PublicFiles reads other projects' samples of a format, which are kept beside
// the checkout, and skips the test if they are not there.
func PublicFiles(t testing.TB, format string) []draft.File {
	t.Helper()
	dir := filepath.Join("..", "..", "..", "..", "shared", "cases", format)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("there are no public samples beside the checkout")
	} else if err != nil {
		t.Fatal(err)
	}
	files := make([]draft.File, len(entries))
	for i, entry := range entries {
		files[i] = File(t, filepath.Join(dir, entry.Name()))
	}
	return files
}
