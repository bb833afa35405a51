package doctor

import (
	"regexp"
	"slices"
	"strings"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shell quotes a command for a POSIX shell. It returns none if a word cannot be
// shown as it is, since what is pasted would then be another command.
func shell(words ...string) string {
	if slices.ContainsFunc(words, func(word string) bool { return prose.Printable(word) != word }) {
		return ""
	}
	return strings.Join(slicesx.Map(words, quote), " ")
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// andThen joins commands, and returns none unless it has them all.
func andThen(commands ...string) string {
	if slices.Contains(commands, "") {
		return ""
	}
	return strings.Join(commands, " && ")
}
