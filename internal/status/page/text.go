package page

import (
	"fmt"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// text comes from a repository, a backend or an operator. It is sent cut to a
// length that can be read, with control and bidi characters spelled out.
type text string

const maxTextLength = 600

func (t text) MarshalText() ([]byte, error) {
	characters := 0
	for offset := range t {
		characters++
		if characters > maxTextLength {
			return []byte(prose.Printable(string(t[:offset])) + "…"), nil
		}
	}
	return []byte(prose.Printable(string(t))), nil
}

func textf(format string, args ...any) text {
	return text(fmt.Sprintf(format, args...))
}

// firstFew words the start of a list, and counts the rest.
func firstFew(names []string) []text {
	const maxShown = 4
	words := []text{}
	for _, name := range names[:min(len(names), maxShown)] {
		words = append(words, text(name))
	}
	if len(names) > maxShown {
		words = append(words, textf("and %d more", len(names)-maxShown))
	}
	return words
}
