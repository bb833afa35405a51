package fleet

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// What a cell and a note show at most. The JSON has everything.
const (
	maxInCell = 3
	maxLines  = 12
)

// WriteText prints one row for each gateway, and then the reasons behind the rows.
func (r *Report) WriteText(w io.Writer) error {
	held := map[string][]string{}
	for _, vip := range r.VIPs {
		for _, master := range vip.Masters {
			held[master] = append(held[master], vip.Address.String())
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "GATEWAY\tCLUSTER\tCOMMIT\tAGE\tPOLLED\tSTATE\tMASTER OF\tUNHEALTHY")
	for _, g := range r.Gateways {
		cells := g.row(status.Names{Count: len(held[g.Name]), First: held[g.Name]})
		for i := range cells {
			cells[i] = prose.Printable(cmp.Or(cells[i], "-"))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	notes := append(r.vipNotes(), r.gatewayNotes()...)
	if len(notes) == 0 {
		return nil
	}
	_, err := fmt.Fprint(w, "\n", strings.Join(notes, ""))
	return err
}

func (g Gateway) row(vips status.Names) []string {
	var state []string
	if g.Progress == Lagging || g.Progress == Refused {
		state = append(state, string(g.Progress))
	}
	for _, c := range g.conditions() {
		state = append(state, wordOf(&c))
	}
	var commit, age, polled, unhealthy string
	if s := g.Summary; s != nil {
		// Both times are the agent's, so a wrong clock does no harm.
		if s.Applied != nil {
			commit, age = s.Applied.Short(), rounded(s.Time.Sub(s.Applied.Time))
		}
		if s.LastSuccess != nil {
			polled = rounded(s.Time.Sub(*s.LastSuccess))
		}
		unhealthy = listed(s.Unhealthy, maxInCell)
	}
	return []string{g.Name, g.Cluster, commit, age, polled, cmp.Or(strings.Join(slices.Compact(state), ", "), "ok"), listed(vips, maxInCell), unhealthy}
}

func rounded(age time.Duration) string {
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if age >= 2*unit.length {
			return fmt.Sprint(int(age/unit.length), unit.symbol)
		}
	}
	return fmt.Sprint(int(max(0, age).Seconds()), "s")
}

func listed(names status.Names, most int) string {
	shown := names.First[:min(len(names.First), most)]
	if rest := names.Count - len(shown); rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, " "), rest)
	}
	return strings.Join(shown, " ")
}

// groups collects names under the words that they share, in order of appearance.
type groups[K comparable] struct {
	keys  []K
	names map[K][]string
}

func (g *groups[K]) add(key K, name string) {
	if g.names == nil {
		g.names = map[K][]string{}
	}
	if g.names[key] == nil {
		g.keys = append(g.keys, key)
	}
	g.names[key] = append(g.names[key], name)
}

func (r *Report) vipNotes() (notes []string) {
	var found groups[string]
	for _, vip := range r.VIPs {
		words := finding[vip.State]
		switch {
		case vip.State == SeveralMasters:
			words += ": " + strings.Join(vip.Masters, ", ")
		case vip.State == ForeignMaster:
			words += fmt.Sprintf(`: %s; if that was a gateway, run "vipsmith cleanup" there`, vip.Masters[0])
		case vip.State == OneMaster && slices.ContainsFunc(r.Gateways, func(g Gateway) bool { return g.Name == vip.Masters[0] }):
			continue
		case vip.State == OneMaster:
			words = "the master is " + vip.Masters[0]
		}
		found.add(fmt.Sprintf("in pool %s: %s", vip.Pool, words), fmt.Sprintf("%s (%s)", vip.Address, listed(status.Names{Count: len(vip.Services), First: vip.Services}, maxInCell)))
	}
	for _, words := range found.keys {
		notes = append(notes, prose.Printable(prose.List(found.names[words])+" "+words)+"\n")
	}
	return notes
}

func (r *Report) gatewayNotes() (notes []string) {
	type note struct{ word, detail string }
	var found groups[note]
	for _, g := range r.Gateways {
		name, now := g.Name+" ("+g.URL+")", r.Time
		if g.Summary != nil {
			name, now = g.Name, g.Summary.Time
		}
		for _, c := range g.conditions() {
			if detail := strings.Join(c.Lines(now), "\n"); detail != "" {
				found.add(note{wordOf(&c), detail}, name)
			}
		}
	}
	for _, c := range found.keys {
		note := prose.Printable(prose.List(found.names[c])+": "+c.word) + "\n"
		lines := strings.Split(strings.TrimSpace(c.detail), "\n")
		if len(lines) > maxLines {
			lines = append(lines[:maxLines], "...")
		}
		for _, line := range lines {
			note += "    " + prose.Printable(strings.ReplaceAll(line, "\t", "    ")) + "\n"
		}
		notes = append(notes, note)
	}
	return notes
}
