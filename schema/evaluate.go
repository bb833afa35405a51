package schema

import (
	"maps"
	"slices"
	"strings"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/parser"

	"github.com/vipsmith/vipsmith/topology"
)

// Result is the outcome of evaluating one directory.
type Result struct {
	// Values is the directory's data, not yet validated: pass it to
	// topology.NewLayer. A value that CUE could not evaluate is Invalid.
	Values *topology.Node
	// Partial says that whole documents are missing from Values.
	Partial     bool
	Diagnostics topology.Diagnostics
}

// Evaluate evaluates one directory of package topology, as "cue" would, with
// this build's schema in place of vipsmith.cue.
func Evaluate(files Files, dir string) Result {
	instance := loadInstance(files, dir, Package)
	if instance.Err == nil {
		return evaluate(buildInstance(instance), dir)
	}

	// Without the files that do not parse, the others can still show their errors.
	sound, found := withoutSyntaxErrors(files)
	if len(found) == 0 {
		found = describe(instance.Err, topology.StartOf(dir))
	}
	result := Result{Values: &topology.Node{}, Partial: true, Diagnostics: found}
	if instance := loadInstance(sound, dir, Package); instance.Err == nil {
		if rest := evaluate(buildInstance(instance), dir); len(rest.Diagnostics) == 0 {
			result.Values = rest.Values
		}
	}
	return result
}

func withoutSyntaxErrors(files Files) (Files, topology.Diagnostics) {
	sound := maps.Clone(files)
	var found topology.Diagnostics
	for name, content := range files {
		if _, err := parser.ParseFile(name, content); err != nil {
			// After the first, a parser's errors are mostly its own confusion.
			first := describe(err, topology.StartOf(name)).Sorted()[0]
			first.Fix("correct the CUE syntax here or just before")
			found = append(found, first)
			delete(sound, name)
		}
	}
	return sound, found.Sorted()
}

func evaluate(value cue.Value, dir string) Result {
	start := topology.StartOf(dir)
	var x extractor
	if err := value.Validate(cue.Concrete(true)); err != nil {
		x.found = describe(err, start)
	}
	values := x.extract(value, "", start, 0)
	return Result{Values: values, Partial: values.Kind == topology.Invalid, Diagnostics: x.found.Sorted()}
}

// No field of the schema lies deeper than this.
const deepestValue = 12

type extractor struct {
	found topology.Diagnostics
}

func (x *extractor) extract(value cue.Value, name string, parent topology.Position, depth int) *topology.Node {
	node := &topology.Node{Name: name, Position: positionOf(value.Pos(), parent)}
	if depth > deepestValue {
		node.Kind, node.Text = topology.Other, "a deeply nested value"
		return node
	}
	value, _ = value.Default()
	switch value.Kind() {
	case cue.StringKind:
		node.Kind = topology.String
		node.Text, _ = value.String()
	case cue.IntKind:
		node.Kind, node.Text = topology.Int, scalarText(value)
	case cue.BoolKind:
		node.Kind, node.Text = topology.Bool, scalarText(value)
	case cue.ListKind:
		node.Kind = topology.List
		for elements, _ := value.List(); elements.Next(); {
			node.Children = append(node.Children, x.extract(elements.Value(), "", node.Position, depth+1))
		}
	case cue.StructKind:
		x.extractFields(value, node, depth)
	case cue.BottomKind:
		x.extractFailed(value, node, depth)
	default:
		node.Kind, node.Text = topology.Other, scalarText(value)
	}
	return node
}

func scalarText(value cue.Value) string {
	text, _ := value.MarshalJSON()
	return string(text)
}

func (x *extractor) extractFields(value cue.Value, node *topology.Node, depth int) {
	node.Kind = topology.Struct
	for fields, _ := value.Fields(); fields.Next(); {
		if label := fields.Selector(); label.IsString() {
			node.Children = append(node.Children, x.extract(fields.Value(), label.Unquoted(), node.Position, depth+1))
		}
	}
	slices.SortFunc(node.Children, func(a, b *topology.Node) int { return strings.Compare(a.Name, b.Name) })
}

// extractFailed saves what it can of a value with an error in or below it. CUE
// hides incomplete values behind conflicts, so each leaf is asked for its own.
func (x *extractor) extractFailed(value cue.Value, node *topology.Node, depth int) {
	before := len(x.found)
	x.extractFields(value, node, depth)
	if len(x.found) > before {
		return
	}
	node.Kind, node.Children = topology.Invalid, nil
	if err := value.Validate(cue.Concrete(true)); err != nil {
		x.found = append(x.found, describe(err, node.Position)...)
	} else {
		x.found.Errorf(node.Position, "%s: the value is not concrete", value.Path()).Fix(incompleteHint)
	}
}
