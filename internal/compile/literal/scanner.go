package literal

import (
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// The evaluator gives up at about this depth, with a message.
const deepest = 10

// scanner reads a strict subset of CUE: fields, structs, lists of scalars, whole
// numbers, booleans, comments, and strings of ASCII with no escapes. Each method
// reports false at anything else.
type scanner struct {
	file, text      string
	at              int
	line, lineStart int
	budget          int
}

func newScanner(file string, content []byte, budget int) *scanner {
	// The values share the file's memory, which its reader keeps anyway.
	return &scanner{file: file, text: unsafe.String(unsafe.SliceData(content), len(content)), line: 1, budget: budget}
}

// peek returns 0 at the end of the text.
func (s *scanner) peek() byte {
	if s.at == len(s.text) {
		return 0
	}
	return s.text[s.at]
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) skipBlanks() {
	for s.peek() == ' ' || s.peek() == '\t' {
		s.at++
	}
}

// skipLines also skips line ends and comments, and reports whether there were any.
func (s *scanner) skipLines() (crossed bool) {
	for s.skipBlanks(); s.peek() == '\n' || s.peek() == '/'; s.skipBlanks() {
		if s.take('\n') {
			s.line, s.lineStart, crossed = s.line+1, s.at, true
			continue
		}
		comment, _, _ := strings.Cut(s.text[s.at:], "\n")
		if !strings.HasPrefix(comment, "//") || !utf8.ValidString(comment) || strings.ContainsAny(comment, "\x00\r\ufeff") {
			break
		}
		s.at += len(comment)
	}
	return crossed
}

func (s *scanner) node() *topology.Node {
	s.budget--
	return &topology.Node{Position: topology.Position{File: s.file, Line: int32(s.line), Column: int32(s.at - s.lineStart + 1)}}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// word reads a run of letters, digits and underscores, or a quoted string.
func (s *scanner) word() (text string, quoted, ok bool) {
	quoted = s.take('"')
	start := s.at
	for c := s.peek(); isLetter(c) || isDigit(c) || c == '_' || (quoted && ' ' <= c && c <= '~' && c != '"' && c != '\\'); c = s.peek() {
		s.at++
	}
	text = s.text[start:s.at]
	return text, quoted, (quoted && s.take('"')) || (!quoted && text != "")
}

func (s *scanner) packageClause() bool {
	for _, want := range []string{"package", schema.Package} {
		crossed := s.skipLines()
		if text, quoted, _ := s.word(); text != want || quoted || (crossed && want == schema.Package) {
			return false
		}
	}
	return s.skipLines() || s.at == len(s.text)
}

// fields reads up to the end of the text at depth 0, and otherwise past a closing brace.
func (s *scanner) fields(parent *topology.Node, depth int) bool {
	for separated := true; ; {
		separated = s.skipLines() || separated
		if (depth == 0 && s.at == len(s.text)) || (depth > 0 && s.take('}')) {
			return true
		}
		if !separated || !s.field(parent, depth+1) {
			return false
		}
		s.skipBlanks()
		separated = s.take(',')
	}
}

func isLabel(word string) bool {
	switch word {
	case "package", "import", "true", "false", "null", "for", "if", "let", "in", "func", "try", "else", "otherwise":
		return false
	}
	return isLetter(word[0])
}

func (s *scanner) field(parent *topology.Node, depth int) bool {
	n := s.node()
	name, quoted, ok := s.word()
	if s.skipBlanks(); !ok || !s.take(':') || (!quoted && !isLabel(name)) || depth > deepest || s.budget < 0 {
		return false
	}
	n.Name, parent.Children = name, append(parent.Children, n)
	s.skipLines()
	switch start := s.at; {
	case s.take('{'):
		n.Kind = topology.Struct
		return s.fields(n, depth)
	case s.take('['):
		n.Kind = topology.List
		return s.elements(n)
	default:
		isScalar := s.scalar(n)
		if s.skipBlanks(); s.peek() != ':' {
			return isScalar
		}
		// That was the next label of "a: b: c".
		n.Kind, n.Text, s.at = topology.Struct, "", start
		return s.field(n, depth+1)
	}
}

func (s *scanner) elements(list *topology.Node) bool {
	for s.skipLines(); !s.take(']'); s.skipLines() {
		element := s.node()
		if !s.scalar(element) || s.budget < 0 {
			return false
		}
		list.Children = append(list.Children, element)
		if s.skipBlanks(); !s.take(',') {
			s.skipLines()
			return s.take(']')
		}
	}
	return true
}

func (s *scanner) scalar(n *topology.Node) bool {
	const maxDigits = 18
	text, quoted, ok := s.word()
	switch n.Text = text; {
	case !ok:
		return false
	case quoted:
		n.Kind = topology.String
	case text == "true" || text == "false":
		n.Kind = topology.Bool
	default:
		n.Kind = topology.Int
		return len(text) <= maxDigits && strings.Trim(text, "0123456789") == "" && (text[0] != '0' || text == "0")
	}
	return true
}
