// Package slicesx has what the commands need beyond the slices package. No
// function changes its argument.
package slicesx

import (
	"fmt"
	"slices"
)

// Map converts each item. The result is never nil.
func Map[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Distinct keeps the first of equal items.
func Distinct[T comparable](items []T) (kept []T) {
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			kept = append(kept, item)
		}
	}
	return kept
}

// Abridge cuts a list to a limit. Its last line then counts what is left out.
func Abridge(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	return append(slices.Clip(lines[:limit-1]), fmt.Sprintf("and %d more", len(lines)-limit+1))
}
