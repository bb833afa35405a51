// Package literal reads directories of plain data without the cost of CUE's
// evaluator. It gives up on anything else, errors included, so it never has to
// describe one. Its work is bounded by its input, so it needs no sandbox.
package literal

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"cuelang.org/go/mod/module"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

// Evaluate returns the values that schema.Evaluate would, or nil if the files
// hold anything but plain data, or more than so many values. The files must never
// change afterwards.
func Evaluate(files schema.Files, dir string, maxValues int) *topology.Node {
	if content, has := files[schema.ModuleFile]; has && !isPlainModule(content) {
		return nil
	}
	root := &topology.Node{Kind: topology.Struct, Position: topology.StartOf(dir)}
	for _, name := range slices.SortedFunc(maps.Keys(files), ancestorsFirst) {
		if name == schema.ModuleFile {
			continue
		}
		s := newScanner(name, files[name], maxValues)
		if home := path.Dir(name); (home != "." && !strings.HasPrefix(dir+"/", home+"/")) || !s.packageClause() || !s.fields(root, 0) {
			return nil
		}
		maxValues = s.budget
	}
	if !unify(root) {
		return nil
	}
	return root
}

func ancestorsFirst(a, b string) int {
	return cmp.Or(cmp.Compare(strings.Count(a, "/"), strings.Count(b, "/")), strings.Compare(a, b))
}

// In these versions of the language, plain data means the same.
var knownVersion = regexp.MustCompile(`^v0\.(1[0-6]\.[0-9]|17\.0)$`)

func isPlainModule(content []byte) bool {
	root := &topology.Node{Kind: topology.Struct}
	if !newScanner(schema.ModuleFile, content, 4).fields(root, 0) || !unify(root) || len(root.Children) != 2 {
		return false
	}
	name, version := root.Field("module"), root.Field("language", "version")
	return name != nil && version != nil && len(root.Field("language").Children) == 1 &&
		knownVersion.MatchString(version.Text) && module.CheckPathWithoutVersion(strings.TrimSuffix(name.Text, "@v0")) == nil
}

// unify sorts a struct's fields, and joins those of one name. The first keeps its position.
func unify(n *topology.Node) bool {
	if n.Kind != topology.Struct {
		return true
	}
	slices.SortStableFunc(n.Children, func(a, b *topology.Node) int { return strings.Compare(a.Name, b.Name) })
	joined := n.Children[:0]
	for _, field := range n.Children {
		if len(joined) == 0 || joined[len(joined)-1].Name != field.Name {
			joined = append(joined, field)
			continue
		}
		first := joined[len(joined)-1]
		if first.Kind != field.Kind || first.Text != field.Text || first.Kind == topology.List {
			return false
		}
		first.Children = append(first.Children, field.Children...)
	}
	clear(n.Children[len(joined):])
	n.Children = joined
	return !slices.ContainsFunc(joined, func(field *topology.Node) bool { return !unify(field) })
}
