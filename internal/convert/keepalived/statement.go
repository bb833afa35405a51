package keepalived

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// The methods that read a statement take nil for one that is absent.

func (s *statement) keyword() string { return s.word(0) }

func (s *statement) word(i int) string {
	if s == nil || i >= len(s.words) {
		return ""
	}
	s.wordsRead = max(s.wordsRead, i+1)
	return s.words[i]
}

// wordsFrom takes the rest of the line.
func (s *statement) wordsFrom(i int) []string {
	s.wordsRead = len(s.words)
	return s.words[min(i, len(s.words)):]
}

// all takes the block's statements that have one of the keywords or, with none, every one.
func (s *statement) all(keywords ...string) []*statement {
	if s == nil {
		return nil
	}
	var found []*statement
	for _, child := range s.block {
		if len(keywords) == 0 || slices.Contains(keywords, child.keyword()) {
			child.read, found = true, append(found, child)
		}
	}
	return found
}

// blocks is all for keywords that keepalived expects a block after.
func (s *statement) blocks(keywords ...string) []*statement {
	found := s.all(keywords...)
	for _, child := range found {
		if !child.hasBlock() {
			s.report.Losef(child.at, "%s has no block, so keepalived takes the next lines for its own; here it is read as empty", child.keyword()).
				Fix(`add "{ }", and compare the result with "ipvsadm -Sn"`)
		}
	}
	return found
}

// entries takes the lines of every block of a keyword.
func (s *statement) entries(keyword string) []*statement {
	var found []*statement
	for _, list := range s.blocks(keyword) {
		found = append(found, list.all()...)
	}
	return found
}

// last takes a setting. The last of several wins.
func (s *statement) last(keywords ...string) *statement {
	found := s.all(keywords...)
	if len(found) == 0 {
		return nil
	}
	winner := found[len(found)-1]
	for _, earlier := range found[:len(found)-1] {
		earlier.ignore("line %d sets it again", winner.at.Line)
	}
	return winner
}

// ignore and lose report a statement together with its block.
func (s *statement) ignore(format string, args ...any) {
	s.report.Ignoref(s.at, "%s: %s", s.consume(), fmt.Sprintf(format, args...))
}

func (s *statement) lose(format string, args ...any) *topology.Diagnostic {
	return s.report.Losef(s.at, "%s: %s", s.consume(), fmt.Sprintf(format, args...))
}

var plainKeyword = regexp.MustCompile(`^[\w.:/-]{1,60}$`)

// consume marks a statement and its block as read, and returns a name for it. Its
// arguments stay out of that, since they may be a password.
func (s *statement) consume() string {
	s.read, s.block, s.wordsRead = true, nil, len(s.words)
	name := s.keyword()
	if !plainKeyword.MatchString(name) {
		name = draft.Quote(name)
	}
	if s.end.File == s.at.File && s.end.Line > s.at.Line {
		name += fmt.Sprintf(" (to line %d)", s.end.Line)
	}
	return name
}

// skipInvalid reports a value that keepalived logs and goes on without.
func (s *statement) skipInvalid(expected string) {
	s.lose("%s is not %s, so the default applies, as it does in keepalived", draft.Quote(s.word(1)), expected)
}

var leadingNumber = regexp.MustCompile(`^\+?[0-9]+`)

func (s *statement) number(preset, minimum, maximum int64) int64 {
	if s == nil {
		return preset
	}
	digits := leadingNumber.FindString(s.word(1))
	number, err := strconv.ParseInt(digits, 10, 64)
	if digits == "" && minimum == 0 && s.word(1) != "" && s.word(1)[0] != '-' {
		s.lose("%s is not a number, so it is 0, as in keepalived", draft.Quote(s.word(1)))
		return 0
	}
	if err != nil || number < minimum || number > maximum {
		s.skipInvalid(fmt.Sprintf("a number from %d to %d", minimum, maximum))
		return preset
	}
	if digits != s.word(1) {
		s.report.Warnf(s.at, "%s: %s is read as %d, as keepalived reads it", s.keyword(), draft.Quote(s.word(1)), number)
	}
	return number
}

var leadingDecimal = regexp.MustCompile(`^[0-9]*\.?[0-9]+`)

// timer reads seconds, to the millisecond.
func (s *statement) timer(preset time.Duration) time.Duration {
	if s == nil {
		return preset
	}
	const minLength, maxLength = 10 * time.Millisecond, 24 * time.Hour
	length, err := time.ParseDuration(leadingDecimal.FindString(s.word(1)) + "s")
	if err != nil || length == 0 {
		s.skipInvalid("a positive number of seconds")
		return preset
	}
	fitted := min(max(length.Round(time.Millisecond), minLength), maxLength)
	if fitted != length {
		s.lose("%s becomes %s", length, fitted)
	}
	return fitted
}

// delay is timer for a setting that may be zero.
func (s *statement) delay(preset time.Duration) time.Duration {
	if seconds, err := strconv.ParseFloat(s.word(1), 64); err == nil && seconds == 0 {
		return 0
	}
	return s.timer(preset)
}

// isOn reads a switch, whose value is optional.
func (s *statement) isOn(preset bool) bool {
	if s == nil {
		return preset
	}
	return !slices.Contains([]string{"off", "false", "no"}, strings.ToLower(s.word(1)))
}

// address reads the i-th word. keepalived disregards a prefix length there.
func (s *statement) address(i int) (netip.Addr, bool) {
	text, _, _ := strings.Cut(s.word(i), "/")
	address, ok := draft.ParseAddress(text)
	if !ok {
		s.refuseAddress(s.word(i))
	}
	return address, ok
}

func (s *statement) refuseAddress(text string) {
	s.report.Errorf(s.at, "%s is not an IP address", draft.Quote(text)).
		Fix("write the address itself, with any port after a space; placeholders and host names cannot be imported")
}

// port reads the i-th word, and gives 0 if there is none.
func (s *statement) port(i int) (uint16, bool) {
	port, err := strconv.ParseUint(s.word(i), 10, 16)
	if err != nil && s.word(i) != "" {
		s.report.Errorf(s.at, "%s is not a port", draft.Quote(s.word(i))).Fix("use a number from 1 to 65535")
		return 0, false
	}
	return uint16(port), true
}

func (s *statement) endpoint() (netip.AddrPort, bool) {
	address, ok := s.address(1)
	port, portOK := s.port(2)
	return netip.AddrPortFrom(address, port), ok && portOK
}

// quotedArguments returns the arguments of a keyword that reads escapes.
func (s *statement) quotedArguments() []string {
	if s == nil {
		return nil
	}
	s.wordsRead = len(s.words)
	words := splitQuoted(s.text)
	return words[min(1, len(words)):]
}
