package prose

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable keeps text from a repository, a backend or an operator on one line,
// and from driving the terminal.
func Printable(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return escaped.String()
}
