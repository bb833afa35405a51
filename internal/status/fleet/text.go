package fleet

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// maxLines is what a note shows at most. The JSON has everything.
const maxLines = 12

// WriteText prints one row for each gateway, and then the reasons behind the rows.
func (r *Report) WriteText(w io.Writer) error {
	held := map[string][]string{}
	for _, vip := range r.VIPs {
		for _, master := range vip.Masters {
			held[master] = append(held[master], vip.Address.String())
		}
	}
	table := status.NewTable(w)
	table.Row("GATEWAY", "CLUSTER", "COMMIT", "AGE", "POLLED", "STATE", "MASTER OF", "UNHEALTHY")
	for _, g := range r.Gateways {
		cells := g.row(held[g.Name])
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		table.Row(cells...)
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

func (g Gateway) row(vips []string) []string {
	var state []string
	if g.Progress != "" && g.Progress != Done {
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
		unhealthy = status.Cell(s.Unhealthy.First, s.Unhealthy.Count)
	}
	return []string{g.Name, g.Cluster, commit, age, polled, cmp.Or(strings.Join(slices.Compact(state), ", "), "ok"), status.Cell(vips, len(vips)), unhealthy}
}

func rounded(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age >= 2*day:
		return fmt.Sprintf("%dd", age/day)
	case age >= 2*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age >= 2*time.Minute:
		return fmt.Sprintf("%dm", age/time.Minute)
	}
	return fmt.Sprintf("%ds", max(0, age)/time.Second)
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
		words := stateText[vip.State]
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
		found.add(fmt.Sprintf("in pool %s: %s", vip.Pool, words), fmt.Sprintf("%s (%s)", vip.Address, status.Cell(vip.Services, len(vip.Services))))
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
