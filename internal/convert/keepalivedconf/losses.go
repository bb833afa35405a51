package keepalivedconf

import (
	"fmt"
	"slices"
	"strings"
)

// losses groups the subjects that lose the same thing, so that a default which
// thousands of services share makes one line.
type losses map[string][]string

func (l losses) add(what, subject string) { l[what] = append(l[what], subject) }

func (l losses) summaries() []string {
	const maxNamed = 3
	var lines []string
	for what, subjects := range l {
		slices.Sort(subjects)
		subjects = slices.Compact(subjects)
		named := strings.Join(subjects[:min(len(subjects), maxNamed)], ", ")
		if len(subjects) > maxNamed {
			named += fmt.Sprintf(" and %d more", len(subjects)-maxNamed)
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", what, named))
	}
	slices.Sort(lines)
	return lines
}
