package compile

import (
	"path/filepath"
	"slices"

	"github.com/vipsmith/vipsmith/internal/convert/clusterf"
	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/topology"
)

func readClusterf(input source.Snapshot) *layerFiles {
	dir := filepath.ToSlash(input.Clusterf.Dir)
	tree := clusterf.Read(input.FS, dir, input.Clusterf.IgnoreRoutes)
	layer := &layerFiles{name: input.Name, clusterf: tree, found: slices.Clone(tree.Found)}
	if tree.Bare && len(layer.found) == 0 {
		layer.found.Mistakef(topology.StartOf(dir), "this clusterf tree has neither a services nor a routes directory").
			Fix("check --source; an empty tree needs an empty services directory")
	}
	return layer
}

// requireTrees is requireDocuments for sources that are all clusterf's.
func (s *Sources) requireTrees() {
	if slices.ContainsFunc(s.further, func(l *layerFiles) bool { return l.clusterf == nil || !l.clusterf.Bare }) {
		return
	}
	for _, layer := range s.further {
		for _, d := range layer.found {
			d.Warning = false
		}
	}
}

// furtherLayer gives a further source's layer, to lie over earlier ones.
type furtherLayer func(earlier topology.Merged) *topology.Layer

func (r *run) furtherLayer(files *layerFiles) furtherLayer {
	if files.clusterf == nil {
		layer := r.layer(files, &r.found).External()
		return func(topology.Merged) *topology.Layer { return layer }
	}
	r.found = append(r.found, files.found...)
	return func(earlier topology.Merged) *topology.Layer {
		directories := []*topology.Node{files.clusterf.Over(earlier.Root(), files.name)}
		if files.found.HasErrors() {
			directories = append(directories, &topology.Node{Kind: topology.Invalid})
		}
		layer, invalid := topology.NewLayer(files.name, directories...)
		r.report(invalid)
		return layer.External()
	}
}
