// Package envfile reads a file as systemd's EnvironmentFile= does, and points
// out what systemd would pass over in silence.
package envfile

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// File is what an environment file sets.
type File struct {
	// Variables holds the last assignment to each name.
	Variables map[string]Value
	Mistakes  []Mistake
}

// Value is a variable's text, with the line on which its assignment starts.
type Value struct {
	Text string
	Line int
}

// A Mistake is a line that does not do what it seems to. Its text never quotes
// the line, which may hold a secret.
type Mistake struct {
	Line         int
	Problem, Fix string
}

// ErrEncoding means that systemd would not load the file.
var ErrEncoding = errors.New("it is not UTF-8 text")

const (
	blanks   = " \t"
	lineEnds = "\r\n"
)

var validName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

type parser struct {
	File
	rest string
	line int
}

// Parse reads the content of a file.
func Parse(content []byte) (File, error) {
	p := parser{File: File{Variables: map[string]Value{}}, rest: string(content), line: 1}
	if strings.Contains(p.rest, "\x00") {
		return File{}, ErrEncoding
	}
	for p.skip(blanks + lineEnds); p.rest != ""; p.skip(blanks + lineEnds) {
		if p.at("#;") {
			p.comment()
		} else if err := p.assignment(); err != nil {
			return File{}, err
		}
	}
	return p.File, nil
}

func (p *parser) comment() {
	if strings.HasSuffix(p.until(lineEnds), `\`) && !strings.HasPrefix(p.rest, "\r\n") {
		p.note(p.line, "before version 254, systemd takes the next line as part of this comment", "delete the backslash at its end")
	}
}

func (p *parser) assignment() error {
	line := p.line
	// Even "=" can start a name.
	first := p.take(1)
	name := strings.TrimRight(first+p.until("="+lineEnds), blanks)
	if !p.at("=") {
		if name != "\uFEFF" && !strings.HasPrefix(name, "\uFEFF#") {
			p.note(line, `systemd ignores a line with no "="`, `write NAME=VALUE, or start it with "#"`)
		}
		return nil
	}
	p.take(1)
	text := p.value()
	switch {
	case !utf8.ValidString(name + text):
		return ErrEncoding
	case validName.MatchString(name):
		p.Variables[name] = Value{text, line}
	case strings.HasPrefix(name, "\uFEFF"):
		p.note(line, "systemd ignores a line that starts with a byte-order mark", "save the file as UTF-8 without one")
	case strings.HasPrefix(name, "export "):
		p.note(line, `systemd ignores a line that starts with "export"`, "delete that word")
	default:
		p.note(line, "systemd ignores this line, whose name is not that of a variable", "use only letters, digits and underscores before the \"=\"")
	}
	return nil
}

// value is any number of quoted parts, and then a bare one in which quotes are plain text.
func (p *parser) value() (text string) {
	for p.skip(blanks); p.at(`'"`); p.skip(blanks) {
		line, quote := p.line, p.take(1)
		if quote == "'" {
			text += p.until(quote)
		} else {
			text += p.doubleQuoted()
		}
		if p.take(1) == "" {
			p.note(line, "a quote is never closed, so the rest of the file is one value", "close it")
		}
	}
	line := p.line
	for {
		part := p.until(`\` + lineEnds)
		if strings.Contains(part, " #") || strings.HasPrefix(part, "#") {
			p.note(line, "systemd takes a comment after a value as part of the value", "put the comment on a line of its own, or quote the value")
		}
		if !p.at(`\`) {
			return text + strings.TrimRight(part, blanks)
		}
		text += part + strings.Trim(p.take(2)[1:], lineEnds)
	}
}

func (p *parser) doubleQuoted() (text string) {
	for text = p.until(`"\`); p.at(`\`); text += p.until(`"\`) {
		switch pair := p.take(2); pair[1:] {
		case "\n", "":
		case `"`, `\`, "`", "$":
			text += pair[1:]
		default:
			text += pair
		}
	}
	return text
}

func (p *parser) note(line int, problem, fix string) {
	p.Mistakes = append(p.Mistakes, Mistake{line, problem, fix})
}

func (p *parser) at(set string) bool {
	return p.rest != "" && strings.IndexByte(set, p.rest[0]) >= 0
}

func (p *parser) skip(set string) {
	p.take(len(p.rest) - len(strings.TrimLeft(p.rest, set)))
}

func (p *parser) until(set string) string {
	if end := strings.IndexAny(p.rest, set); end >= 0 {
		return p.take(end)
	}
	return p.take(len(p.rest))
}

func (p *parser) take(length int) string {
	taken := p.rest[:min(length, len(p.rest))]
	p.rest = p.rest[len(taken):]
	p.line += strings.Count(taken, "\n")
	return taken
}
