//go:build bench && linux

package bench

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/host/state"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

// BenchmarkRecompile is an agent's work between a fetch and the kernel, when one
// weight of the standard fleet changes. It runs in this process, for profiling.
func BenchmarkRecompile(b *testing.B) {
	for _, variant := range variants[:4] {
		b.Run(variant.name, func(b *testing.B) { measureRecompile(b, variant.fleet) })
	}
}

func measureRecompile(b *testing.B, work fleet) {
	repository, compiler := gittest.New(b), compile.New(sandbox.DefaultLimits)
	work.write(b, repository.Dir)
	set, err := source.Open([]string{repository.URL()}, source.Options{})
	succeed(b, err)
	defer set.Close()
	var reader compile.Reader
	var sealed *model.Plan
	recompile := func() {
		work.reweigh(b, repository.Dir)
		repository.Commit("Change a weight")
		snapshots, err := set.Fetch(b.Context())
		succeed(b, err)
		sources, err := reader.Host(snapshots, "gw")
		succeed(b, err)
		plan, _, err := compiler.Host(b.Context(), sources, "gw")
		succeed(b, err)
		sealed = state.Seal(plan, sealed)
	}
	recompile()
	b.ReportAllocs()
	for b.Loop() {
		recompile()
	}
}
