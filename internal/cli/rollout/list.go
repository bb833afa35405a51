package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/vipsmith/vipsmith/internal/status"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

func (r *rollout) list(waves []wave) error {
	table := status.NewTable(r.Out)
	table.Row("BRANCH", "FROM", "TO", "SOAK", "GATEWAYS")
	for _, w := range waves {
		for _, name := range w.moves {
			soak, gateways := "-", "(no longer a wave)"
			if name == w.Name {
				soak, gateways = w.Soak.String(), cmp.Or(prose.List(slices.Sorted(maps.Keys(w.members))), "-")
			}
			table.Row(r.branches.name(name), fmt.Sprintf("%.12s", cmp.Or(r.branches.at[name], "-")), fmt.Sprintf("%.12s", r.Commit), soak, gateways)
		}
	}
	return table.Flush()
}
