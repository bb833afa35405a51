package harm

import (
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
)

func TestEveryHarmPassesCheck(t *testing.T) {
	compiler := compile.New(sandbox.DefaultLimits)
	for _, h := range Catalogue {
		sources, err := compile.ReadFleet([]source.Snapshot{{FS: fstest.MapFS{
			"layers/10-base/site.cue":     {Data: []byte(documents)},
			"layers/20-change/change.cue": {Data: []byte("package topology\n" + h.Layer)},
		}}})
		if err == nil {
			_, err = compiler.Fleet(t.Context(), sources, compile.FleetOptions{Policy: true})
		}
		if err != nil {
			t.Errorf("%s: %v", h.Field, err)
		}
	}
}
