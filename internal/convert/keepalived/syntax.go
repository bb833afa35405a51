package keepalived

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// statement is a keyword with its arguments, and the block that follows it.
type statement struct {
	at    topology.Position
	text  string
	words []string
	block []*statement
	// end is the place of the closing brace, and zero if there is no block.
	end    topology.Position
	report *draft.Report
	// read is set once the statement is converted or reported.
	read bool
	// wordsRead counts the words that something has looked at.
	wordsRead int
}

var (
	wordPattern = regexp.MustCompile(`"[^"]*"?|[^\s"]+`)
	// placeholder is what Jinja, ERB and Go templates leave in a file.
	placeholder = regexp.MustCompile(`\{\{.*?\}\}|\{%.*?%\}|<%.*?%>`)
)

type parser struct {
	report *draft.Report
	// open holds the root and the blocks that are not yet closed.
	open []*statement
	// misaligned is the first block whose closing brace is indented less than its keyword.
	misaligned *statement
	failed     bool
}

// parse returns the root, or nil if the braces leave its structure in doubt.
func parse(lines []line, report *draft.Report) *statement {
	p := &parser{report: report, open: []*statement{{report: report, read: true}}}
	for _, l := range lines {
		if found := placeholder.FindString(l.text); found != "" && indexUnquoted(l.text, "{<") >= 0 {
			report.Errorf(l.at, "%s is a template's placeholder", draft.Quote(found)).Fix("import the file that the template gives")
			p.failed = true
			continue
		}
		p.line(l)
	}
	if len(p.open) > 1 {
		unclosed := p.open[len(p.open)-1]
		d := report.Errorf(unclosed.at, "the block of %s is never closed", draft.Quote(unclosed.keyword()))
		if p.misaligned != nil {
			d.Note(p.misaligned.at, "by the indentation, the brace of this block is missing")
		}
		d.Fix(`add the missing "}"`)
		return nil
	}
	if p.failed {
		return nil
	}
	return p.open[0]
}

func (p *parser) line(l line) {
	for text := l.text; text != ""; {
		brace := indexUnquoted(text, "{}")
		if brace < 0 {
			p.add(text, l.at)
			return
		}
		p.add(text[:brace], l.at)
		if text[brace] == '{' {
			p.openBlock(l.at)
		} else {
			p.closeBlock(l.at)
		}
		text = text[brace+1:]
	}
}

func (p *parser) add(text string, at topology.Position) {
	s := &statement{at: at, text: strings.TrimSpace(text), report: p.report}
	for _, word := range wordPattern.FindAllString(s.text, -1) {
		s.words = append(s.words, strings.Trim(word, `"`))
	}
	if parent := p.open[len(p.open)-1]; len(s.words) > 0 {
		parent.block = append(parent.block, s)
	}
}

func (p *parser) openBlock(at topology.Position) {
	siblings := p.open[len(p.open)-1].block
	if len(siblings) == 0 || siblings[len(siblings)-1].hasBlock() {
		p.report.Errorf(at, `this "{" follows no keyword`).Fix("delete it with its partner, or put the keyword before it")
		p.open, p.failed = append(p.open, &statement{at: at, words: []string{"{"}}), true
		return
	}
	p.open = append(p.open, siblings[len(siblings)-1])
}

func (p *parser) closeBlock(at topology.Position) {
	if len(p.open) == 1 {
		p.report.Errorf(at, `this "}" closes no block`).Fix(`delete it, or add the "{" that an earlier line lacks`)
		p.failed = true
		return
	}
	closed := p.open[len(p.open)-1]
	closed.end, p.open = at, p.open[:len(p.open)-1]
	if p.misaligned == nil && at.Column < closed.at.Column {
		p.misaligned = closed
	}
}

func (s *statement) hasBlock() bool { return s.end.Line > 0 }

var escape = regexp.MustCompile(`(?s)^\\([0-7]{1,3}|x[0-9A-Fa-f]{1,2}|c.|.)`)

// splitQuoted splits text as a shell would, which keepalived does for scripts and patterns.
func splitQuoted(text string) []string {
	var words []string
	var word []byte
	var quote byte
	started := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			sequence := escape.FindStringSubmatch(text[i:])[1]
			word, i = append(word, unescape(sequence)...), i+len(sequence)
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t'):
			if started {
				words = append(words, string(word))
			}
			word, started = nil, false
			continue
		default:
			word = append(word, c)
		}
		started = true
	}
	if started {
		words = append(words, string(word))
	}
	return words
}

func unescape(sequence string) []byte {
	if code, err := strconv.ParseUint(sequence, 8, 16); err == nil {
		return []byte{byte(code)}
	}
	if code, err := strconv.ParseUint(sequence[1:], 16, 8); err == nil && sequence[0] == 'x' {
		return []byte{byte(code)}
	}
	if sequence[0] == 'c' && len(sequence) > 1 {
		return []byte{sequence[1] & 0x1f}
	}
	if i := strings.IndexByte("abEfnrtv", sequence[0]); i >= 0 {
		return []byte{"\a\b\x1b\f\n\r\t\v"[i]}
	}
	return []byte(sequence)
}
