package review

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/cli/slicesx"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// section is the changes to the clusters, or to one group of hosts.
type section struct {
	title   string
	changes []Change
}

func (r *Report) sections() []section {
	var sections []section
	if len(r.Clusters) > 0 {
		sections = append(sections, section{"Clusters", r.Clusters})
	}
	for _, group := range r.Hosts {
		sections = append(sections, section{"On " + hostList(group.Hosts), group.Changes})
	}
	return sections
}

func hostList(hosts []string) string {
	if len(hosts) == 1 && hosts[0] == anyHost {
		return "any host"
	}
	return prose.List(hosts)
}

var marks = map[string]string{added: "+", changed: "~", removed: "-"}

// appendLines starts each line with the mark of its action.
func appendLines(lines []string, changes []Change, indent string) []string {
	for _, c := range changes {
		heading := strings.TrimSpace(fmt.Sprintf("%s %s %s", c.Kind, word(c.Name), c.At))
		// The settings of a frontend or a backend that is gone help no reviewer.
		if c.Action == added || (c.Action == removed && (c.At == "" || c.Kind == "vrid")) {
			heading += inline(c.Fields)
		}
		lines = append(lines, marks[c.Action]+" "+indent+heading)
		if c.Action == changed {
			for _, f := range c.Fields {
				lines = append(lines, prose.Printable("~ "+indent+"  "+f.String()))
			}
		}
		lines = appendLines(lines, c.Parts, indent+"  ")
	}
	return lines
}

func (f Field) String() string {
	return fmt.Sprintf("%s: %s -> %s", f.Name, cmp.Or(f.Before, "(none)"), cmp.Or(f.After, "(none)"))
}

// shownDetails leaves the rest to the hosts' sections.
func (r *Risk) shownDetails() []string {
	const maxShown = 4
	if len(r.Details) <= maxShown {
		return r.Details
	}
	return append(slices.Clone(r.Details[:maxShown-1]), fmt.Sprintf("and %d more", len(r.Details)-maxShown+1))
}

func inline(fields []Field) string {
	if len(fields) == 0 {
		return ""
	}
	return ": " + strings.Join(slicesx.Map(fields, func(f Field) string { return f.Name + "=" + word(f.Before+f.After) }), " ")
}

// word quotes text that could pass for more than one word, or for none.
func word(text string) string {
	if quoted := strconv.Quote(text); text == "" || strings.Contains(text, " ") || quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}

func (b Base) String() string {
	if b.Commit == "" {
		return prose.Printable(b.Ref)
	}
	return prose.Printable(fmt.Sprintf("%s (%.12s %q)", b.Ref, b.Commit, b.Subject))
}

func (r *Report) summary() string {
	if !r.Changed {
		return "No changes."
	}
	return fmt.Sprintf("Changes to %d of %s and to %s, with %s.",
		r.ChangedHosts, prose.Count(r.AllHosts, "host"), prose.Count(len(r.Clusters), "cluster"), prose.Count(len(r.Risks), "risk"))
}

// The parameters of ANSI's Select Graphic Rendition.
const (
	bold  = "1"
	alarm = "1;31"
)

var colorOfMark = map[byte]string{'+': "32", '~': "33", '-': "31"}

// WriteText prints the report for a terminal.
func (r *Report) WriteText(w io.Writer, colored bool) error {
	out := bufio.NewWriter(w)
	say := func(style, text string) {
		text = prose.Printable(text)
		if colored && style != "" {
			text = "\x1b[" + style + "m" + text + "\x1b[0m"
		}
		fmt.Fprintln(out, text)
	}
	say("", "Compared with "+r.Base.String())
	if r.Base.Note != "" {
		say("", "Note: "+r.Base.Note)
	}
	if len(r.Risks) > 0 {
		say("", "")
		say(bold, "Risks")
	}
	for _, risk := range r.Risks {
		say(alarm, "! "+risk.Message)
		for _, detail := range risk.shownDetails() {
			say("", "    "+detail)
		}
		if len(risk.Hosts) > 0 {
			say("", "    on "+hostList(risk.Hosts))
		}
		if risk.Position.File != "" {
			say("", "    at "+risk.Position.String())
		}
		if risk.Hint != "" {
			say("", "    "+risk.Hint)
		}
	}
	for _, s := range r.sections() {
		say("", "")
		say(bold, s.title)
		for _, line := range appendLines(nil, s.changes, "") {
			say(colorOfMark[line[0]], line)
		}
	}
	say("", "")
	say(bold, r.summary())
	return out.Flush()
}
