package schema

import (
	"slices"

	"cuelang.org/go/cue"
	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/token"
)

// CUE gives a value that has several declarations the position of any of them,
// often a template's. This file finds the one that an author would change.

// declarations holds, by name, the fields that a struct's syntax spells out.
type declarations map[string][]*ast.Field

func declarationsIn(fields []*ast.Field) declarations {
	found := declarations{}
	for _, field := range fields {
		found.collect(field.Value)
	}
	return found
}

// collect leaves out what depends on evaluation: comprehensions, alternatives,
// computed names and references.
func (d declarations) collect(node ast.Node) {
	switch node := node.(type) {
	case *ast.Field:
		if name, _, err := ast.LabelName(node.Label); err == nil && node.Constraint == token.ILLEGAL {
			d[name] = append(d[name], node)
		}
	case *ast.StructLit:
		for _, element := range node.Elts {
			d.collect(element)
		}
	case *ast.EmbedDecl:
		d.collect(node.Expr)
	case *ast.ParenExpr:
		d.collect(node.X)
	case *ast.BinaryExpr:
		if node.Op == token.AND {
			d.collect(node.X)
			d.collect(node.Y)
		}
	}
}

// origins returns the fields that declare a value, the one to blame first.
func origins(value cue.Value, kind cue.Kind, spelled []*ast.Field) []*ast.Field {
	if len(spelled) > 0 && (kind == cue.StructKind || kind == cue.BottomKind) {
		return spelled
	}
	if i := slices.IndexFunc(spelled, hasLiteralValue); i >= 0 {
		return spelled[i:]
	}
	if field, only := value.Source().(*ast.Field); only {
		return []*ast.Field{field}
	}
	// This evaluates each declaration again, so it comes last.
	_, parts := value.Expr()
	var best []*ast.Field
	bestRank := -1
	for _, part := range parts {
		field, ok := part.Source().(*ast.Field)
		if !ok || field.Pos().Filename() == FileName {
			continue
		}
		if rank := rankOf(part, field, spelled); rank > bestRank {
			best, bestRank = []*ast.Field{field}, rank
		}
	}
	if best == nil {
		return spelled
	}
	return best
}

func hasLiteralValue(field *ast.Field) bool {
	_, is := field.Value.(*ast.BasicLit)
	return is
}

// rankOf puts a value above a default, and that above a mere constraint. Among
// equals, a template or a helper gives way.
func rankOf(part cue.Value, field *ast.Field, spelled []*ast.Field) int {
	rank := 0
	if _, hasDefault := part.Default(); part.IsConcrete() && !isOpenList(part) {
		rank = 8
	} else if hasDefault {
		rank = 4
	}
	if _, isPattern := field.Label.(*ast.ListLit); !isPattern && field.Constraint == token.ILLEGAL {
		rank += 2
	}
	if slices.Contains(spelled, field) {
		rank++
	}
	return rank
}

func isOpenList(value cue.Value) bool {
	return value.IncompleteKind() == cue.ListKind && value.Allows(cue.AnyIndex)
}
