//go:build bench && linux

package bench

import (
	"os"
	"testing"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/sandbox"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/state"
)

// BenchmarkRecompile is an agent's work between a fetch and the kernel, when one
// weight of the standard fleet changes. It runs in this process, for profiling.
func BenchmarkRecompile(b *testing.B) {
	dir, work, compiler := b.TempDir(), standardFleet, compile.New(sandbox.DefaultLimits)
	work.write(b, dir)
	recompile := func() {
		work.reweigh(b, dir)
		sources, err := compile.ReadHost([]source.Snapshot{{FS: os.DirFS(dir)}}, "gw")
		succeed(b, err)
		plan, _, err := compiler.Host(b.Context(), sources, "gw")
		succeed(b, err)
		_, err = state.Seal(plan)
		succeed(b, err)
	}
	recompile()
	b.ReportAllocs()
	for b.Loop() {
		recompile()
	}
}
