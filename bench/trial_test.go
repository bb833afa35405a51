//go:build bench && kernel && linux

package bench

import (
	"fmt"
	"testing"

	"github.com/vipsmith/vipsmith/internal/testkit/harm"
)

// BenchmarkTrial pushes each harmful commit under steady traffic.
func BenchmarkTrial(b *testing.B) {
	site := harm.NewSite(b, vipsmithBinary(b))
	for _, h := range harm.Catalogue {
		b.Run(h.Field, func(*testing.B) {
			o, verdict := site.Try(h), "held"
			if h.IsReverted {
				verdict = fmt.Sprintf("reverted after %.1f s", o.Reverted.Seconds())
			}
			report("%s: %s, verdict after %.1f s, %d of %d requests lost", h.Field, verdict, o.Verdict.Seconds(), o.Lost, o.Requests)
		})
	}
}
