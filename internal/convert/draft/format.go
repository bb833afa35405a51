package draft

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/format"
	"cuelang.org/go/cue/token"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

const (
	// An object stays on one line while its fields take about this many columns.
	lineWidth = 72
	// This many backends of one weight state it once.
	minForTemplate = 3
)

// Format returns a document as CUE, laid out as "cue fmt" would leave it.
func Format(document *Node) ([]byte, error) {
	file := &ast.File{Decls: []ast.Decl{&ast.Package{Name: ast.NewIdent(schema.Package)}}}
	for _, collection := range inReadingOrder(document, false) {
		if collection.Name != "services" {
			file.Decls = append(file.Decls, field(collection.Name, value(collection, true, false), token.NewSection))
			continue
		}
		// One declaration each, so that a service can be moved to another file whole.
		for _, service := range inReadingOrder(collection, true) {
			entry := &ast.StructLit{Elts: []ast.Decl{field(service.Name, value(service, false, false), token.Blank)}}
			file.Decls = append(file.Decls, field(collection.Name, entry, token.NewSection))
		}
	}
	return format.Node(file)
}

// value keeps the braces of an entry that has siblings, so that they all look alike.
func value(n *Node, isCollection, hasSiblings bool) ast.Expr {
	switch n.Kind {
	case topology.String:
		return ast.NewString(n.Text)
	case topology.Int:
		return ast.NewLit(token.INT, n.Text)
	case topology.Bool:
		return ast.NewBool(n.Text == "true")
	case topology.List:
		list := &ast.ListLit{Lbrack: token.Blank.Pos(), Rbrack: token.NoSpace.Pos()}
		spacing := token.NoSpace
		for _, element := range n.Children {
			expression := value(element, false, false)
			ast.SetRelPos(expression, spacing)
			list.Elts, spacing = append(list.Elts, expression), token.Blank
		}
		return list
	default:
		return structure(n, isCollection, hasSiblings)
	}
}

func structure(n *Node, isCollection, hasSiblings bool) ast.Expr {
	literal := &ast.StructLit{}
	if weight := sharedWeight(n); isCollection && weight != nil {
		literal.Elts, n = append(literal.Elts, weightTemplate(weight)), withoutWeights(n)
	}
	first, between, last := token.Newline, token.Newline, token.Newline
	// With no braces, a lone field is written as "a: b: c".
	chained := len(n.Children) == 1 && (!hasSiblings || !fitsOneLine(n, isCollection))
	if chained {
		first = token.Blank
	} else if fitsOneLine(n, isCollection) {
		first, between, last = token.NoSpace, token.Blank, token.NoSpace
	}
	for _, child := range inReadingOrder(n, isCollection) {
		content := value(child, !isCollection && slices.Contains(collections, child.Name), isCollection && !chained)
		literal.Elts, first = append(literal.Elts, field(child.Name, content, first)), between
	}
	if !chained {
		literal.Lbrace, literal.Rbrace = token.Blank.Pos(), last.Pos()
	}
	return literal
}

func fitsOneLine(n *Node, isCollection bool) bool {
	if isCollection && slices.ContainsFunc(n.Children, func(entry *Node) bool { return entry.Kind == topology.Struct }) {
		return false
	}
	return n.Field("vip") == nil && n.Field("backends") == nil && width(n)-len(n.Name) <= lineWidth
}

func width(n *Node) int {
	const punctuation = len(`: "",`)
	total := len(n.Name) + len(n.Text) + punctuation
	for _, child := range n.Children {
		total += width(child)
	}
	return total
}

var (
	plainLabel = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	// As bare labels, these would be keywords or hide what the weight template refers to.
	reservedLabels = strings.Fields("int string true false null for in if let package import else otherwise fallback try func")
)

func field(name string, value ast.Expr, spacing token.RelPos) *ast.Field {
	f := &ast.Field{Label: ast.NewString(name), Value: value}
	_, isEntry := value.(*ast.StructLit)
	if plainLabel.MatchString(name) && (!isEntry || !slices.Contains(reservedLabels, name)) {
		f.Label = ast.NewIdent(name)
	}
	ast.SetRelPos(f, spacing)
	return f
}

func sharedWeight(collection *Node) *Node {
	if collection.Name != "backends" || len(collection.Children) < minForTemplate {
		return nil
	}
	// A template needs the evaluator, which most documents can do without.
	shared := collection.Children[0].Field("weight")
	if shared == nil || shared.Text == strconv.Itoa(DefaultWeight) {
		return nil
	}
	for _, backend := range collection.Children {
		if weight := backend.Field("weight"); weight == nil || weight.Text != shared.Text {
			return nil
		}
	}
	return shared
}

// weightTemplate is "[string]: weight: *N | int". Setting defaults.weight
// instead would change the services of every other layer.
func weightTemplate(weight *Node) ast.Decl {
	preferred := ast.NewBinExpr(token.OR, &ast.UnaryExpr{Op: token.MUL, X: value(weight, false, false)}, ast.NewIdent("int"))
	template := &ast.Field{
		Label: ast.NewList(ast.NewIdent("string")),
		Value: &ast.StructLit{Elts: []ast.Decl{field("weight", preferred, token.Blank)}},
	}
	ast.SetRelPos(template, token.Newline)
	return template
}

func withoutWeights(backends *Node) *Node {
	bare := make([]*Node, len(backends.Children))
	for i, backend := range backends.Children {
		fields := slices.DeleteFunc(slices.Clone(backend.Children), func(field *Node) bool { return field.Name == "weight" })
		bare[i] = Object(backend.Name, backend.Position, fields...)
	}
	return Object(backends.Name, backends.Position, bare...)
}
