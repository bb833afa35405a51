package doctor

import (
	"regexp"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/prose"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shell quotes a command for a POSIX shell. It returns none if a word cannot be
// shown as it is, since what is pasted would then be another command.
func shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if prose.Printable(word) != word {
			return ""
		}
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// inTurn joins commands, and returns none unless it has them all.
func inTurn(commands ...string) string {
	for _, command := range commands {
		if command == "" {
			return ""
		}
	}
	return strings.Join(commands, " && ")
}
