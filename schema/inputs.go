package schema

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"cuelang.org/go/cue/ast"
	"cuelang.org/go/cue/literal"
	"cuelang.org/go/cue/parser"
)

// Header is what the start of a CUE file says about how it is loaded.
type Header struct {
	// Package is empty if the file has no package clause.
	Package string
	// Line is the line of the package clause, or 1.
	Line int
	// Attributes holds the line of each attribute before the package clause, by name.
	Attributes map[string]int
	// Imports holds the import paths outside the standard library, without
	// version or package name.
	Imports []string
}

// HasTooManyOpenBrackets finds a text for which CUE's parser would take minutes, as it reports each bracket that is never closed.
func HasTooManyOpenBrackets(content []byte) bool {
	const maxOpen = 5000
	return slices.ContainsFunc([]string{"()", "[]", "{}"}, func(pair string) bool {
		return bytes.Count(content, []byte(pair[:1]))-bytes.Count(content, []byte(pair[1:])) > maxOpen
	})
}

// ReadHeader reads a file only as far as its imports. It reports false for a
// syntax error there, which Evaluate will describe.
func ReadHeader(content []byte) (Header, bool) {
	// This runs outside the sandbox, and the parser recurses as deep as its input nests.
	const maxHeader = 128 << 10
	content = content[:min(len(content), maxHeader)]
	header := Header{Line: 1, Attributes: map[string]int{}}
	if HasTooManyOpenBrackets(content) {
		return header, false
	}
	file, err := parser.ParseFile("", content, parser.ImportsOnly)
	if err != nil {
		return header, false
	}
	for _, declaration := range file.Decls {
		switch declaration := declaration.(type) {
		case *ast.Attribute:
			if header.Package == "" {
				name, _ := declaration.Split()
				header.Attributes[name] = declaration.Pos().Line()
			}
		case *ast.Package:
			header.Package, header.Line = declaration.Name.Name, declaration.Pos().Line()
		}
	}
	for spec := range file.ImportSpecs() {
		text, _ := literal.Unquote(spec.Path.Value)
		imported := ast.ParseImportPath(text).Path
		if host, _, _ := strings.Cut(imported, "/"); strings.Contains(host, ".") {
			header.Imports = append(header.Imports, path.Clean(imported))
		}
	}
	return header, true
}

// ModulePath returns the path under which a module's own packages are imported.
// It is empty for an invalid module file, which Evaluate will describe.
func ModulePath(moduleFile []byte) string {
	// Package modfile would evaluate the file, in a context that never frees memory.
	file, err := parser.ParseFile(ModuleFile, moduleFile)
	if err != nil {
		return ""
	}
	fields := declarations{}
	fields.collect(&ast.StructLit{Elts: file.Decls})
	for _, field := range fields["module"] {
		if value, ok := field.Value.(*ast.BasicLit); ok {
			text, _ := literal.Unquote(value.Value)
			withoutVersion, _, _ := strings.Cut(text, "@")
			return withoutVersion
		}
	}
	return ""
}
