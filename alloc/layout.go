package alloc

import (
	"cmp"
	"fmt"
	"slices"
)

const header = `# VIPs and VRIDs, written by "vipsmith lock". Commit this file.
# After a merge conflict, run "vipsmith lock" again.
`

// Git merges two additions only if an unchanged line lies between them. So a fixed
// row of comments divides the lock, and a value's last byte picks its section.
// Two claims to one value still meet, where git reports them.
const (
	sectionsPerKind = 64
	// A lock this short would be hard to read among the comments.
	maxUndivided = 8
)

func (v value) section() int {
	if v.isVIP() {
		return int(v.address.As16()[15]) % sectionsPerKind
	}
	return sectionsPerKind + int(v.vrid)%sectionsPerKind
}

// Bytes returns the lock file, with one line for each value.
func (l *Lock) Bytes() []byte {
	text := fmt.Appendf([]byte(header), "version %d\n", formatVersion)
	entries := slices.SortedFunc(slices.Values(l.entries), func(a, b *entry) int { return a.compare(b.slot) })
	if len(entries) > maxUndivided {
		text = append(text, "# The numbered comments keep new lines apart, so that branches merge.\n"...)
		slices.SortStableFunc(entries, func(a, b *entry) int { return cmp.Compare(a.section(), b.section()) })
		for section := range 2 * sectionsPerKind {
			text = fmt.Appendf(text, "# %d\n", section)
			for ; len(entries) > 0 && entries[0].section() == section; entries = entries[1:] {
				text = append(append(text, entries[0].text()...), '\n')
			}
		}
	}
	for _, e := range entries {
		text = append(append(text, e.text()...), '\n')
	}
	for _, place := range slices.SortedFunc(slices.Values(l.freed), slot.compare) {
		text = fmt.Appendf(text, "# %s %s\n", freedRemark, place.text())
	}
	return text
}
