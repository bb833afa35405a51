package doctor

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// formatVersion is that of a Report in JSON.
const formatVersion = 1

// Result is how a finding bears on the host.
type Result string

const (
	OK      Result = "ok"
	Skipped Result = "skipped"
	Warning Result = "warning"
	Failure Result = "failure"
)

// Report holds at least one finding of every check.
type Report struct {
	Version  int       `json:"version"`
	Host     string    `json:"host"`
	Findings []Finding `json:"findings"`
}

// Finding is one outcome of a check.
type Finding struct {
	Check   string   `json:"check"`
	Result  Result   `json:"result"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
	// Fix is the way out in words, and Command the same for root's shell.
	Fix     string `json:"fix,omitzero"`
	Command string `json:"command,omitzero"`
}

func (r *Report) Count(result Result) (n int) {
	for _, finding := range r.Findings {
		if finding.Result == result {
			n++
		}
	}
	return n
}

func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	line := func(result Result, check, words string) {
		fmt.Fprintf(&text, "%-8s %-11s %s\n", result, check, prose.Printable(words))
	}
	for _, finding := range r.Findings {
		line(finding.Result, finding.Check, finding.Message)
		for _, detail := range finding.Details {
			line("", "", "  "+detail)
		}
		if finding.Fix != "" {
			line("", "", "fix: "+finding.Fix)
		}
		if finding.Command != "" {
			line("", "", "run: "+finding.Command)
		}
	}
	fmt.Fprintf(&text, "\n%s: %s\n", prose.Printable(r.Host), r.summary())
	_, err := io.WriteString(w, text.String())
	return err
}

func (r *Report) summary() string {
	counts := []string{prose.Count(r.Count(Failure), "failure"), prose.Count(r.Count(Warning), "warning"), fmt.Sprintf("%d skipped", r.Count(Skipped))}
	counts = slices.DeleteFunc(counts, func(count string) bool { return strings.HasPrefix(count, "0 ") })
	if len(counts) == 0 {
		return "all is well"
	}
	return strings.Join(counts, ", ")
}
