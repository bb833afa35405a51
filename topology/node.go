package topology

import (
	"slices"
	"strconv"
	"strings"
)

// Kind is the type of a node's value.
type Kind uint8

// The kinds of value.
const (
	// Invalid stands in for a value whose error is already reported, so that
	// nothing reports it again as missing.
	Invalid Kind = iota
	Struct
	List
	String
	Int
	Bool
	// Other is a value that no field accepts, such as null or 1.5.
	Other
)

// Node is one value of a document or of a merge, with its provenance. Nodes are
// shared between merges, so none may be changed once it is in a layer.
type Node struct {
	// Name is the node's field name in its parent.
	Name string
	Kind Kind
	// plain is set on a struct that is known to be valid, with no replace or
	// remove in it. Later compilations then need not walk it again.
	plain bool
	// Text is a string's content, or the source form of any other scalar.
	Text string
	// Children holds a struct's fields sorted by name, or a list's elements.
	Children []*Node

	Layer    string
	Position Position
	// Overrode is the earlier value that this one replaced, if any.
	Overrode *Node
	// Removals are the remove: true objects that deleted fields of this struct.
	// Each one's Overrode is the object that it deleted.
	Removals []*Node
}

// Field returns the node at a path of field names, or nil. The receiver may be nil.
func (n *Node) Field(path ...string) *Node {
	for _, name := range path {
		if n == nil || n.Kind != Struct {
			return nil
		}
		n = findByName(n.Children, name)
	}
	return n
}

func findByName(sorted []*Node, name string) *Node {
	// Most structs are so small that testing for equality beats halving.
	for len(sorted) > 8 {
		if middle := len(sorted) / 2; sorted[middle].Name <= name {
			sorted = sorted[middle:]
		} else {
			sorted = sorted[:middle]
		}
	}
	for _, n := range sorted {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// At returns the position of the first of the named fields that is set, and
// otherwise the node's own.
func (n *Node) At(names ...string) Position {
	for _, name := range names {
		if field := n.Field(name); field != nil {
			return field.Position
		}
	}
	return n.Position
}

// String formats a scalar or a list as CUE would.
func (n *Node) String() string {
	switch n.Kind {
	case String:
		return quote(n.Text)
	case Struct:
		return "a struct"
	case List:
		elements := make([]string, len(n.Children))
		for i, element := range n.Children {
			elements[i] = element.String()
		}
		return "[" + strings.Join(elements, ", ") + "]"
	default:
		return n.Text
	}
}

// quote quotes a user's text, cut to a length that a message can carry.
func quote(text string) string {
	const maxLength = 120
	if len(text) > maxLength {
		return strconv.Quote(strings.ToValidUTF8(text[:maxLength], "")) + "..."
	}
	return strconv.Quote(text)
}

func (n *Node) children() []*Node {
	if n == nil {
		return nil
	}
	return n.Children
}

// once reports whether the struct had a field of that name until a layer removed it.
func (n *Node) once(name string) bool {
	return n != nil && slices.ContainsFunc(n.Removals, func(removal *Node) bool { return removal.Name == name })
}

func (n *Node) usable() bool {
	return n != nil && n.Kind != Invalid
}

func (n *Node) isTrue(field string) bool {
	flag := n.Field(field)
	return flag != nil && flag.Kind == Bool && flag.Text == "true"
}

// damaged reports whether an invalid value lies anywhere in the node.
func (n *Node) damaged() bool {
	return n != nil && !n.plain && (n.Kind == Invalid || slices.ContainsFunc(n.Children, (*Node).damaged))
}

func (n *Node) sameValue(other *Node) bool { return n.Equal(other, false) }

// Equal reports whether two nodes have the same values and, if inPlace is set, at the same positions.
func (n *Node) Equal(other *Node, inPlace bool) bool {
	if n == other {
		return true
	}
	return n != nil && other != nil && n.Name == other.Name && n.Kind == other.Kind && n.Text == other.Text && (!inPlace || n.Position == other.Position) &&
		slices.EqualFunc(n.Children, other.Children, func(a, b *Node) bool { return a.Equal(b, inPlace) })
}

func (n *Node) withChildren(children []*Node) *Node {
	changed := *n
	changed.Children, changed.plain = children, false
	return &changed
}

// with returns a copy of a struct in which field is set.
func (n *Node) with(field *Node) *Node {
	children := n.without(field.Name).Children
	children = append(children, field)
	sortByName(children)
	return n.withChildren(children)
}

// without returns a copy of a struct that lacks the named fields.
func (n *Node) without(names ...string) *Node {
	return n.withChildren(slices.DeleteFunc(slices.Clone(n.Children), func(child *Node) bool {
		return slices.Contains(names, child.Name)
	}))
}

func (n *Node) invalidated(name string) *Node {
	return &Node{Name: name, Kind: Invalid, Layer: n.Layer, Position: n.Position}
}

func sortByName(nodes []*Node) {
	slices.SortStableFunc(nodes, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
}

func namesOf(nodes []*Node) []string {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	return names
}
