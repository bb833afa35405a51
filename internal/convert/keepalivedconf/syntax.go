package keepalivedconf

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	indentation = "    "
	// keepalived reads 1,023 bytes at a time, and takes the rest of a longer line,
	// even of a comment, for a new one. This leaves room for the indentation.
	maxDirective = 990
	commentWidth = 100
)

// writer lays out directives, blocks and comments.
type writer struct {
	text  []byte
	depth int
}

func (w *writer) line(format string, args ...any) {
	w.text = append(w.text, strings.Repeat(indentation, w.depth)...)
	w.text = append(fmt.Appendf(w.text, format, args...), '\n')
}

func (w *writer) block(head string, body func()) {
	if w.depth == 0 && len(w.text) > 0 {
		w.line("")
	}
	w.line("%s {", head)
	w.depth++
	body()
	w.depth--
	w.line("}")
}

// comment takes any text. A backslash would continue even a comment's line.
func (w *writer) comment(text string) {
	rest := []rune(strings.Map(func(r rune) rune {
		if r == '\\' || !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, text))
	margin := "# "
	for len(rest) > commentWidth {
		end := commentWidth
		for end > commentWidth/2 && rest[end] != ' ' {
			end--
		}
		w.line("%s%s", margin, string(rest[:end]))
		rest, margin = []rune(strings.TrimLeft(string(rest[end:]), " ")), "#   "
	}
	w.line("%s", strings.TrimSpace(margin+string(rest)))
}

func fits(directive string) bool { return len(directive) <= maxDirective }

func seconds(length time.Duration) string {
	return strconv.FormatFloat(float64(length.Microseconds())/1e6, 'f', -1, 64)
}

// startsParameter reports whether keepalived might substitute what starts at an
// index. It does so even in quotes, but all of its own names start with "_",
// and the configuration defines no others.
func startsParameter(text string, i int) bool {
	return strings.HasPrefix(text[i:], "$_") || strings.HasPrefix(text[i:], "${_")
}

// quoteName writes an interface's name. Such words have no escapes, so some
// names cannot be written at all.
func quoteName(name string) (string, bool) {
	if strings.ContainsAny(name, `"\${}`) {
		return "", false
	}
	if strings.ContainsAny(name, "#!@~") {
		return `"` + name + `"`, true
	}
	return name, true
}

// quotePath writes a request path, where only percent-encoding can escape.
func quotePath(path string) string {
	var quoted strings.Builder
	for i, b := range []byte(path) {
		if b <= ' ' || b > '~' || b == '"' || b == '\\' || (i > 0 && startsParameter(path, i-1)) {
			fmt.Fprintf(&quoted, "%%%02X", b)
		} else {
			quoted.WriteByte(b)
		}
	}
	return `"` + quoted.String() + `"`
}

// quoteEscaped writes the value of a directive that reads escapes: regex or misc_path.
func quoteEscaped(text string) string {
	return enclose(text, '"')
}

// quoteCommand writes the value of misc_path, which keepalived unquotes once to
// find the command line, and again to split that into arguments.
func quoteCommand(arguments []string) string {
	words := make([]string, len(arguments))
	for i, argument := range arguments {
		words[i] = argument
		if argument == "" || strings.ContainsFunc(argument, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'\`, r) }) {
			words[i] = enclose(argument, '\'')
		}
	}
	return quoteEscaped(strings.Join(words, " "))
}

// enclose uses octal escapes, since not every stage of keepalived's parser knows
// an escaped quote from a real one, and a hexadecimal escape has no end.
func enclose(text string, quote byte) string {
	quoted := []byte{quote}
	for i, b := range []byte(text) {
		switch {
		case b == '\\':
			quoted = append(quoted, `\\`...)
		case b == quote || b < ' ' || b == 0x7f || startsParameter(text, i):
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		default:
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, quote))
}
