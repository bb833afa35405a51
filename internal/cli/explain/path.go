package explain

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
)

// path is a list of field names.
type path []string

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func quoteName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return strconv.Quote(name)
}

func (p path) String() string {
	return strings.Join(slicesx.Map(p, quoteName), ".")
}

func (p path) with(names ...string) path {
	return slices.Concat(p, names)
}

// cutName takes a name, quoted or not, off the front of a dotted path. Matching
// known names spares the user from quoting those that hold dots.
func cutName(text, name string) (rest string, found bool) {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		if unquoted, _ := strconv.Unquote(quoted); unquoted == name {
			name = quoted
		}
	}
	if text == name {
		return "", true
	}
	if rest, found = strings.CutPrefix(text, name+"."); found && rest != "" {
		return rest, true
	}
	return text, false
}

// follow returns how many of the path's names the text starts with, and the rest of the text.
func (p path) follow(text string) (depth int, rest string) {
	for depth < len(p) && text != "" {
		after, found := cutName(text, p[depth])
		if !found {
			break
		}
		depth, text = depth+1, after
	}
	return depth, text
}
