package review

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

const (
	// GitHub refuses a comment of more than 65,536 characters. The rest is for
	// the closing lines, and for what a workflow adds.
	markdownBudget = 60_000
	// minShare keeps a section worth reading when there are very many.
	minShare      = 2_000
	maxLineLength = 500
)

// WriteMarkdown prints the report for a pull request, cut to fit one comment.
func (r *Report) WriteMarkdown(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "## vipsmith plan\n\n%s Compared with %s.\n", r.summary(), code(r.Base.String()))
	if r.Base.Note != "" {
		fmt.Fprintf(&out, "\nNote: %s\n", code(r.Base.Note))
	}
	whole := r.writeRisks(&out)
	sections := r.sections()
	for i, s := range sections {
		left := markdownBudget - out.Len()
		if left < minShare {
			fmt.Fprintf(&out, "\nLeft out: %s of hosts.\n", prose.Count(len(sections)-i, "more group"))
			whole = false
			break
		}
		whole = s.writeMarkdown(&out, max(minShare, left/(len(sections)-i))) && whole
	}
	if !whole {
		out.WriteString("\nThis is cut to fit a comment. Run `vipsmith plan` for all of it.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// writeRisks reports whether all of them fit.
func (r *Report) writeRisks(out *strings.Builder) bool {
	if len(r.Risks) > 0 {
		out.WriteString("\n### Risks\n\n")
	}
	ofKind := map[string]int{}
	for _, risk := range r.Risks {
		ofKind[risk.Kind] = 0
	}
	leftOut := 0
	for _, risk := range r.Risks {
		// A flood of one kind must not hide the others.
		if ofKind[risk.Kind] > markdownBudget/2/len(ofKind) {
			leftOut++
			continue
		}
		item := "- **" + escaped(risk.Message) + "**"
		if len(risk.Hosts) > 0 {
			item += " on " + escaped(hostList(risk.Hosts))
		}
		if risk.Position.File != "" {
			item += " at " + code(risk.Position.String())
		}
		for _, detail := range risk.shownDetails() {
			item += "\n  - " + code(detail)
		}
		if risk.Hint != "" {
			item += "\n  - " + escaped(risk.Hint)
		}
		ofKind[risk.Kind] += len(item)
		out.WriteString(item + "\n")
	}
	if leftOut > 0 {
		fmt.Fprintf(out, "- and %d more\n", leftOut)
	}
	return leftOut == 0
}

// writeMarkdown reports whether the section fits its budget. Every line starts
// with its mark, so none can close the fence.
func (s section) writeMarkdown(out *strings.Builder, budget int) bool {
	end := out.Len() + budget
	fmt.Fprintf(out, "\n### %s\n\n```diff\n", escaped(s.title))
	defer out.WriteString("```\n")
	lines, whole := appendLines(nil, s.changes, ""), true
	for i, line := range lines {
		text := shortened(line)
		if out.Len()+len(text) > end {
			fmt.Fprintf(out, "# and %s\n", prose.Count(len(lines)-i, "more line"))
			return false
		}
		whole = whole && text == line
		out.WriteString(text + "\n")
	}
	return whole
}

func shortened(text string) string {
	if len(text) <= maxLineLength {
		return text
	}
	return strings.ToValidUTF8(text[:maxLineLength], "") + "..."
}

var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&~|$#@]")

// escaped is for our own words and for identifiers. Free text needs code, since
// GitHub finds mentions and links even behind a backslash.
func escaped(text string) string {
	return markup.ReplaceAllString(shortened(prose.Printable(text)), `\$0`)
}

func code(text string) string {
	text = shortened(prose.Printable(text))
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}
