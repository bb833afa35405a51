// Package draft is what the importers share: a model of foreign services, the
// document that they become, and its form as CUE.
//
// A document is a tree of topology nodes whose positions lie in the foreign
// files, so that the ordinary checks blame the line that a person can mend.
package draft

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vipsmith/vipsmith/topology"
)

// Node is one value of a document. The constructors give nil for a value that
// is not worth writing, and leave out nil fields.
type Node = topology.Node

// Object returns a struct. Its fields that have no position yet get its own.
func Object(name string, at topology.Position, fields ...*Node) *Node {
	fields = slices.DeleteFunc(slices.Clone(fields), func(field *Node) bool { return field == nil })
	slices.SortStableFunc(fields, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	return At(at, &Node{Name: name, Kind: topology.Struct, Children: fields})
}

// Section returns a struct, or nil if it would be empty.
func Section(name string, fields ...*Node) *Node {
	section := Object(name, topology.Position{}, fields...)
	if len(section.Children) == 0 {
		return nil
	}
	return section
}

// At gives a position to the parts of a value that have none.
func At(at topology.Position, n *Node) *Node {
	if n != nil && n.Position == (topology.Position{}) && at != n.Position {
		n.Position = at
		for _, child := range n.Children {
			At(at, child)
		}
	}
	return n
}

// Text returns a string, unless it is empty or the field's default.
func Text[T ~string](name string, value T, preset ...T) *Node {
	if value == "" || slices.Contains(preset, value) {
		return nil
	}
	return &Node{Name: name, Kind: topology.String, Text: strings.ToValidUTF8(string(value), "\uFFFD")}
}

// Number returns an integer, unless it is the field's default.
func Number[T ~int | ~uint8 | ~uint16 | ~uint32](name string, value T, preset ...T) *Node {
	if slices.Contains(preset, value) {
		return nil
	}
	return &Node{Name: name, Kind: topology.Int, Text: strconv.FormatInt(int64(value), 10)}
}

// Flag returns a boolean, unless it is the field's default.
func Flag(name string, value, preset bool) *Node {
	if value == preset {
		return nil
	}
	return &Node{Name: name, Kind: topology.Bool, Text: strconv.FormatBool(value)}
}

// Duration returns a duration such as "15m", unless it is the field's default.
func Duration(name string, value, preset time.Duration) *Node {
	if value == preset {
		return nil
	}
	text := value.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return Text(name, text)
}

// Texts returns a list of strings, unless it is empty.
func Texts(name string, values []string) *Node {
	return list(name, values, func(value string) *Node {
		return &Node{Kind: topology.String, Text: strings.ToValidUTF8(value, "\uFFFD")}
	})
}

// numbers returns a list of integers, unless it is empty.
func numbers(name string, values []int) *Node {
	return list(name, values, func(value int) *Node { return Number("", value) })
}

func list[T any](name string, values []T, element func(T) *Node) *Node {
	if len(values) == 0 {
		return nil
	}
	n := &Node{Name: name, Kind: topology.List}
	for _, value := range values {
		n.Children = append(n.Children, element(value))
	}
	return n
}
