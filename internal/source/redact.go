package source

import (
	"regexp"
	"strconv"
	"strings"
)

// These are loose, since in a malformed URL any part may be a password.
var secretParts = []*regexp.Regexp{
	regexp.MustCompile(`(?s)(?i:https?|etcd)://(.+@)`),
	regexp.MustCompile(`(?s)://([^/]*:.*@)`),
	regexp.MustCompile(`(?s)^(?:--[a-z-]+=)?([^/=]*:[^/].*@)`),
	regexp.MustCompile(`(?s)://[^?]*\?(.*=.+)`),
}

// Redact takes the credentials in some arguments out of a message. The flag
// parser and many errors quote what they refuse.
func Redact(message string, arguments []string) string {
	for _, argument := range arguments {
		for _, pattern := range secretParts {
			match := pattern.FindStringSubmatch(argument)
			if match == nil {
				continue
			}
			secret, quoted, shown := match[1], strconv.Quote(match[1]), "REDACTED"
			if strings.HasSuffix(secret, "@") {
				shown += "@"
			}
			message = strings.NewReplacer(secret, shown, quoted[1:len(quoted)-1], shown).Replace(message)
		}
	}
	return message
}
