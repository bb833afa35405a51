package keepalivedconf

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

var (
	escapeSequence = regexp.MustCompile(`\\.`)
	needsUnicode   = regexp.MustCompile(`[^\x00-\x7f]|\\x[{89A-Fa-f]`)
)

// regex writes an expression for keepalived, which searches the response with
// its headers, and always expects more to come. So no anchor would match, and
// neither would a greedy repetition that reaches the end.
func (c *config) regex(expression string) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		c.lose("check.expect: it is not a regular expression")
		return
	}
	c.lose("check.expect: keepalived searches the headers too, and without ^, $ or word boundaries")
	loosen(parsed)
	text := escapeSequence.ReplaceAllStringFunc(parsed.String(), func(sequence string) string {
		// To PCRE, \v is a class.
		return strings.Replace(sequence, `\v`, `\x0b`, 1)
	})
	if c.directive("expect", "regex "+quoteEscaped(text)) && needsUnicode.MatchString(text) {
		c.line("regex_options utf")
	}
}

func loosen(expression *syntax.Regexp) {
	switch expression.Op {
	case syntax.OpBeginText, syntax.OpEndText, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		expression.Op = syntax.OpEmptyMatch
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		expression.Flags |= syntax.NonGreedy
	case syntax.OpCapture:
		// PCRE is stricter about names.
		expression.Name = ""
	}
	for _, part := range expression.Sub {
		loosen(part)
	}
}
