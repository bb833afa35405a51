package keepalived

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// These bound what parameters, repeats and includes can make of a small file.
const (
	maxExpansion  = 64 << 20
	maxLineLength = 64 << 10
	maxNesting    = 50
	// lineCost lets empty lines count towards maxExpansion.
	lineCost = 32
)

// line is text with no comment. One that a parameter or a repeat made has the
// place of the line that asked for it.
type line struct {
	text string
	at   topology.Position
}

// expander is keepalived's preprocessor: includes, conditions, parameters and repeats.
type expander struct {
	configID string
	include  Includer
	report   *draft.Report

	parameters map[string]string
	// open holds the files that are being read, outermost first.
	open    []string
	lines   []line
	spent   int
	stopped bool
}

func (e *expander) stop(at topology.Position, format string, args ...any) *topology.Diagnostic {
	e.stopped = true
	return e.report.Errorf(at, format, args...)
}

func (e *expander) file(file draft.File) {
	if !file.IsText(e.report) {
		e.stopped = true
		return
	}
	e.open = append(e.open, file.Name)
	raw := strings.Split(strings.ReplaceAll(file.Text, "\u00A0", " "), "\n")
	for i := 0; i < len(raw) && !e.stopped; i++ {
		at := file.At(i+1, 1+len(raw[i])-len(strings.TrimLeft(raw[i], " \t")))
		parts := []string{uncomment(raw[i])}
		for defines := assignmentStart.MatchString(parts[0]); defines && strings.HasSuffix(parts[len(parts)-1], `\`) && i+1 < len(raw); {
			i++
			parts[len(parts)-1] = strings.TrimSuffix(parts[len(parts)-1], `\`)
			parts = append(parts, uncomment(raw[i]))
		}
		e.expand(line{strings.Join(parts, "\n"), at}, 0)
	}
	e.open = e.open[:len(e.open)-1]
}

// uncomment keeps a backslash that follows the comment, since it still continues a definition.
func uncomment(text string) string {
	text = strings.TrimSpace(text)
	comment := indexUnquoted(text, "#!")
	switch {
	case comment < 0:
		return text
	case strings.HasSuffix(text, `\`):
		return text[:comment] + `\`
	default:
		return strings.TrimSpace(text[:comment])
	}
}

// indexUnquoted finds the first of some characters outside double quotes and outside ${...}.
func indexUnquoted(text, characters string) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case strings.HasPrefix(text[i:], "${"):
			i += max(1, strings.IndexByte(text[i:], '}'))
		case strings.IndexByte(characters, c) >= 0:
			return i
		}
	}
	return -1
}

var (
	assignmentStart = regexp.MustCompile(`^(@\S+\s+)*\$[A-Za-z_]\w*=`)
	assignment      = regexp.MustCompile(`(?s)^\$([A-Za-z_]\w*)=(.*)$`)
	condition       = regexp.MustCompile(`(?s)^@(\^?)(\S*)(.*)$`)
	includeLine     = regexp.MustCompile(`^include[rmwba]?\s+(.+)$`)
	reference       = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)(?:\s|$)`)
)

func (e *expander) expand(l line, depth int) {
	l.text = strings.TrimSpace(l.text)
	e.spent += lineCost + len(l.text)
	switch {
	case e.stopped || l.text == "" || l.text == `\`:
	case depth > maxNesting:
		e.stop(l.at, "parameters nest more than %d deep", maxNesting).Fix("look for one whose value refers to itself")
	case e.spent > maxExpansion || len(l.text) > maxLineLength:
		e.stop(l.at, "the configuration grows past %d MiB here, or one line past %d KiB", maxExpansion>>20, maxLineLength>>10).
			Fix("import it in parts")
	case l.text[0] == '@':
		e.conditional(l, depth)
	case assignment.MatchString(l.text):
		match := assignment.FindStringSubmatch(l.text)
		e.parameters[match[1]] = strings.TrimSpace(match[2])
	case repeatStart.MatchString(l.text):
		e.repeat(l, depth)
	default:
		e.plain(l, depth)
	}
}

func (e *expander) conditional(l line, depth int) {
	match := condition.FindStringSubmatch(l.text)
	switch negated, id := match[1] != "", match[2]; {
	case (id == e.configID) != negated:
		e.expand(line{match[3], l.at}, depth+1)
	case e.configID == "":
		e.report.Losef(l.at, "this line is only for the host %s", draft.Quote(id)).Fix("name each host with --gateway")
	default:
		e.report.Ignoref(l.at, "this line is not for gateway %s", draft.Quote(e.configID))
	}
}

func (e *expander) plain(l line, depth int) {
	if text, changed := e.substitute(l.text); changed {
		for part := range strings.SplitSeq(text, "\n") {
			e.expand(line{part, l.at}, depth+1)
		}
	} else if match := includeLine.FindStringSubmatch(l.text); match != nil {
		e.includeFiles(strings.Trim(match[1], `"'`), l.at)
	} else {
		e.lines = append(e.lines, l)
	}
}

// substitute replaces the known parameters once. It stops after a value of several
// lines, since those may define parameters for each other.
func (e *expander) substitute(text string) (result string, changed bool) {
	if !strings.Contains(text, "$") {
		return text, false
	}
	var replaced strings.Builder
	done := 0
	for _, span := range reference.FindAllStringSubmatchIndex(text, -1) {
		from, to, end := span[2], span[3], span[1]
		if from < 0 {
			from, to, end = span[4], span[5], span[5]
		}
		if value, known := e.valueOf(text[from:to]); known && replaced.Len() <= maxLineLength {
			replaced.WriteString(text[done:span[0]] + value)
			done = end
			if strings.Contains(value, "\n") {
				break
			}
		}
	}
	return replaced.String() + text[done:], done > 0
}

func (e *expander) valueOf(name string) (string, bool) {
	switch name {
	case "_PWD":
		return filepath.ToSlash(filepath.Dir(e.open[len(e.open)-1])), true
	case "_INSTANCE":
		return e.configID, e.configID != ""
	case "_HASH":
		return "#", true
	case "_BANG":
		return "!", true
	}
	value, known := e.parameters[name]
	return value, known
}
