package ipvsadm

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// word is a part of a line, with its place.
type word struct {
	text string
	at   topology.Position
}

type arity int

const (
	noValue arity = iota
	oneValue
	// optionalValue takes the next word unless that is an option.
	optionalValue
	// restOfLine is for the commands that are not converted.
	restOfLine
)

// The slots that several options compete for.
const (
	commandSlot  = "command"
	serviceSlot  = "service"
	methodSlot   = "forwarding method"
	checksumSlot = "tunnel checksum"
)

type option struct {
	long  string
	short byte
	arity arity
	// slot is empty for an option that has one to itself.
	slot string
}

var options = []option{
	{"add-service", 'A', noValue, commandSlot}, {"edit-service", 'E', noValue, commandSlot}, {"delete-service", 'D', noValue, commandSlot},
	{"add-server", 'a', noValue, commandSlot}, {"edit-server", 'e', noValue, commandSlot}, {"delete-server", 'd', noValue, commandSlot},
	{"clear", 'C', noValue, commandSlot}, {"zero", 'Z', restOfLine, commandSlot}, {"save", 'S', restOfLine, commandSlot},
	{"list", 'L', restOfLine, commandSlot}, {"list", 'l', restOfLine, commandSlot}, {"restore", 'R', restOfLine, commandSlot},
	{"set", 0, restOfLine, commandSlot}, {"start-daemon", 0, restOfLine, commandSlot}, {"stop-daemon", 0, restOfLine, commandSlot},
	{"tcp-service", 't', oneValue, serviceSlot}, {"udp-service", 'u', oneValue, serviceSlot},
	{"sctp-service", 0, oneValue, serviceSlot}, {"fwmark-service", 'f', oneValue, serviceSlot},
	{"ipv6", '6', noValue, ""}, {"numeric", 'n', noValue, ""}, {"scheduler", 's', oneValue, ""}, {"persistent", 'p', optionalValue, ""},
	{"netmask", 'M', oneValue, ""}, {"pe", 0, oneValue, ""}, {"ops", 'o', noValue, ""},
	// ipvsadm saves a bare -b for a flag that it has no name for.
	{"sched-flags", 'b', optionalValue, ""},
	{"real-server", 'r', oneValue, ""}, {"weight", 'w', oneValue, ""}, {"u-threshold", 'x', oneValue, ""}, {"l-threshold", 'y', oneValue, ""},
	{"gatewaying", 'g', noValue, methodSlot}, {"ipip", 'i', noValue, methodSlot}, {"masquerading", 'm', noValue, methodSlot},
	{"tun-type", 0, oneValue, ""}, {"tun-port", 0, oneValue, ""},
	{"tun-nocsum", 0, noValue, checksumSlot}, {"tun-csum", 0, noValue, checksumSlot}, {"tun-remcsum", 0, noValue, checksumSlot},
}

// argument is an option on a line. Its word is the value, or else the option itself.
type argument struct {
	word
	long string
}

var wordPattern = regexp.MustCompile(`[^\s\x{A0}]+`)

// split returns a line's arguments, without a comment or the program's name.
func split(file draft.File, number int, line string) []word {
	line, _, _ = strings.Cut(line, "#")
	var words []word
	for _, span := range wordPattern.FindAllStringIndex(line, -1) {
		words = append(words, word{strings.Trim(line[span[0]:span[1]], `"'`), file.At(number, span[0]+1)})
	}
	for _, program := range []string{"sudo", "ipvsadm"} {
		if len(words) > 1 && path.Base(words[0].text) == program {
			words = words[1:]
		}
	}
	return words
}

// parse fills the rule's slots from a line, as popt would.
func (r *rule) parse(words []word) {
	for len(words) > 0 && !r.failed {
		current := words[0]
		o, attached, known := lookUp(current.text)
		if !known {
			r.refuseWord(current)
			return
		}
		words = words[1:]
		value := word{at: current.at}
		switch {
		case o.arity == restOfLine:
			words = nil
		case o.arity == noValue && attached != "":
			words = append([]word{{"-" + attached, current.at}}, words...)
		case attached != "":
			value.text = strings.TrimPrefix(attached, "=")
		case o.arity == oneValue && len(words) == 0:
			r.fail(current.at, "%s needs a value", current.text).Fix("the line may be cut short: save the table again")
		case o.arity == oneValue, o.arity == optionalValue && len(words) > 0 && !strings.HasPrefix(words[0].text, "-"):
			value, words = words[0], words[1:]
		}
		r.fill(o, value)
	}
}

// lookUp returns the option that a word starts with, and the rest of the word.
func lookUp(text string) (found option, attached string, known bool) {
	for _, o := range options {
		if rest, ok := strings.CutPrefix(text, "--"+o.long); ok && (rest == "" || (rest[0] == '=' && o.arity != noValue)) {
			return o, rest, true
		}
		if len(text) >= 2 && text[0] == '-' && text[1] == o.short {
			return o, text[2:], true
		}
	}
	return option{}, "", false
}

func (r *rule) fill(o option, value word) {
	slot := cmp.Or(o.slot, o.long)
	if earlier, taken := r.slots[slot]; taken {
		r.fail(value.at, "--%s cannot follow --%s on one line", o.long, earlier.long).Fix("keep one of them")
	}
	r.slots[slot] = argument{value, o.long}
}

func (r *rule) refuseWord(w word) {
	if strings.HasPrefix(w.text, "-") {
		r.fail(w.at, "ipvsadm has no option %s here", draft.Quote(w.text)).Fix(`correct it, or save the table with "ipvsadm -Sn"`)
	} else {
		r.fail(w.at, "expected an option, found %s", draft.Quote(w.text)).Fix(`a script cannot be imported: run it, and import the output of "ipvsadm -Sn"`)
	}
}
