package page

import (
	"fmt"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// text comes from a repository, a backend or an operator. It is sent cut to a
// length that can be read, with control and bidi characters spelled out.
type text string

const longestText = 600

func (t text) MarshalText() ([]byte, error) {
	characters := 0
	for offset := range t {
		if characters++; characters > longestText {
			return []byte(prose.Printable(string(t[:offset])) + "…"), nil
		}
	}
	return []byte(prose.Printable(string(t))), nil
}

func textf(format string, args ...any) text {
	return text(fmt.Sprintf(format, args...))
}

// firstFew words the start of a list, and counts the rest.
func firstFew[T any](items []T, most int, word func(T) string) []text {
	words := []text{}
	for _, item := range items[:min(len(items), most)] {
		words = append(words, text(word(item)))
	}
	if len(items) > most {
		words = append(words, textf("and %d more", len(items)-most))
	}
	return words
}

func verbatim(s string) string { return s }
