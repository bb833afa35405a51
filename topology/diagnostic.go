package topology

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// Position is a place in a file. Line and Column count from 1.
type Position struct {
	File   string `json:"file"`
	Line   int32  `json:"line"`
	Column int32  `json:"column"`
}

// StartOf returns the position that stands for a whole file or directory.
func StartOf(file string) Position {
	return Position{File: file, Line: 1, Column: 1}
}

func (p Position) String() string {
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.File, other.File), cmp.Compare(p.Line, other.Line), cmp.Compare(p.Column, other.Column))
}

// Diagnostic is one finding about the input: its place, the other party if
// there is one, and the way out.
type Diagnostic struct {
	Position Position `json:"position"`
	Warning  bool     `json:"warning,omitzero"`
	Message  string   `json:"message"`
	Notes    []Note   `json:"notes,omitempty"`
	Hint     string   `json:"hint,omitzero"`
	// FailsCheck marks a warning that stops the author, but no agent.
	FailsCheck bool `json:"-"`
	// Informs marks a warning that states a limit of what was asked for, and no fault.
	Informs bool `json:"-"`
}

// Note points at another place that takes part in a diagnostic.
type Note struct {
	Position Position `json:"position"`
	Message  string   `json:"message"`
}

// Note adds another party to the diagnostic.
func (d *Diagnostic) Note(at Position, format string, args ...any) *Diagnostic {
	d.Notes = append(d.Notes, Note{Position: at, Message: fmt.Sprintf(format, args...)})
	return d
}

// Fix sets the way out.
func (d *Diagnostic) Fix(format string, args ...any) {
	d.Hint = fmt.Sprintf(format, args...)
}

// String formats the diagnostic as "file:line:col: message", with its notes
// and hint on indented lines.
func (d *Diagnostic) String() string {
	severity := ""
	if d.Informs {
		severity = "note: "
	} else if d.Warning {
		severity = "warning: "
	}
	lines := []string{d.Position.String() + ": " + severity + d.Message}
	for _, note := range d.Notes {
		lines = append(lines, note.Position.String()+": "+note.Message)
	}
	if d.Hint != "" {
		lines = append(lines, d.Hint)
	}
	for i, line := range lines {
		lines[i] = prose.Printable(line)
	}
	return strings.Join(lines, "\n\t")
}

// Diagnostics collects findings, so that one run can report them all.
type Diagnostics []*Diagnostic

// maxFindings bounds what is collected. Past it, a finding counts only if it is graver than the last.
const maxFindings = 1000

func (d *Diagnostic) gravity() int {
	switch {
	case !d.Warning:
		return 2
	case d.FailsCheck:
		return 1
	}
	return 0
}

func (ds *Diagnostics) add(d Diagnostic, format string, args []any) *Diagnostic {
	if n := len(*ds); n < maxFindings || d.gravity() > (*ds)[n-1].gravity() {
		d.Message, *ds = fmt.Sprintf(format, args...), append(*ds, &d)
	}
	return &d
}

// Errorf adds a finding that makes the input invalid.
func (ds *Diagnostics) Errorf(at Position, format string, args ...any) *Diagnostic {
	return ds.add(Diagnostic{Position: at}, format, args)
}

// Warnf adds a finding that leaves the input valid.
func (ds *Diagnostics) Warnf(at Position, format string, args ...any) *Diagnostic {
	return ds.add(Diagnostic{Position: at, Warning: true}, format, args)
}

// Mistakef adds a finding that fails "check", and is a warning elsewhere. It is for
// what an earlier release accepted: such a repository must still be served.
func (ds *Diagnostics) Mistakef(at Position, format string, args ...any) *Diagnostic {
	return ds.add(Diagnostic{Position: at, Warning: true, FailsCheck: true}, format, args)
}

// Informf adds a finding that needs no mend.
func (ds *Diagnostics) Informf(at Position, format string, args ...any) *Diagnostic {
	d := ds.Warnf(at, format, args...)
	d.Informs = true
	return d
}

// Strict returns the findings with each mistake as an error.
func (ds Diagnostics) Strict() Diagnostics {
	strict := slices.Clone(ds)
	for i, d := range ds {
		if d.FailsCheck {
			promoted := *d
			promoted.Warning = false
			strict[i] = &promoted
		}
	}
	return strict
}

// HasErrors reports whether any finding is more than a warning.
func (ds Diagnostics) HasErrors() bool {
	return slices.ContainsFunc(ds, func(d *Diagnostic) bool { return !d.Warning })
}

// Errors returns the findings that are more than warnings.
func (ds Diagnostics) Errors() Diagnostics {
	return slices.DeleteFunc(slices.Clone(ds), func(d *Diagnostic) bool { return d.Warning })
}

// Sorted returns the findings by position, each only once. One mistake is often
// found many times: by every directory below its file, and on every host.
func (ds Diagnostics) Sorted() Diagnostics {
	order := func(a, b *Diagnostic) int {
		return cmp.Or(a.Position.compare(b.Position), cmp.Compare(a.Message, b.Message))
	}
	sorted := slices.Clone(ds)
	slices.SortStableFunc(sorted, order)
	return slices.CompactFunc(sorted, func(a, b *Diagnostic) bool { return order(a, b) == 0 })
}

// Abridged returns a list that a person can read. If it is long, that is its first errors and a count of the rest.
func (ds Diagnostics) Abridged() Diagnostics {
	const maxShown = 100
	if len(ds) <= maxShown {
		return ds
	}
	errors := ds.Errors()
	if len(errors) > maxShown {
		errors[maxShown] = &Diagnostic{Position: errors[maxShown].Position, Message: fmt.Sprintf("at least %d more errors are left out", len(errors)-maxShown)}
	}
	return slices.Clone(errors[:min(len(errors), maxShown+1)])
}

func (ds Diagnostics) String() string {
	var text strings.Builder
	for _, d := range ds {
		text.WriteString(d.String() + "\n")
	}
	return text.String()
}
