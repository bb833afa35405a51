package topology

import (
	"encoding/binary"
	"fmt"
)

// MaxNodes is the most values that one topology may have.
const MaxNodes = 3_000_000

// ErrTooManyNodes comes from GobDecode.
var ErrTooManyNodes = fmt.Errorf("more than %d values", MaxNodes)

// GobEncode packs a document's values, with each distinct text once. It leaves their history out.
func (n *Node) GobEncode() (packed []byte, _ error) {
	known := map[string]int{}
	number := func(value int) { packed = binary.AppendUvarint(packed, uint64(value)) }
	text := func(value string) {
		number(known[value])
		if known[value] == 0 {
			known[value] = len(known) + 1
			number(len(value))
			packed = append(packed, value...)
		}
	}
	var visit func(*Node)
	visit = func(n *Node) {
		for _, value := range [...]string{n.Name, n.Text, n.Layer, n.Position.File} {
			text(value)
		}
		for _, value := range [...]int{int(n.Kind), int(n.Position.Line), int(n.Position.Column), len(n.Children)} {
			number(value)
		}
		for _, child := range n.Children {
			visit(child)
		}
	}
	visit(n)
	return packed, nil
}

// GobDecode unpacks what GobEncode gave. The values share no memory with anything else.
func (n *Node) GobDecode(packed []byte) error {
	var known []string
	room := MaxNodes
	number := func() int {
		value, width := binary.Uvarint(packed)
		packed = packed[width:]
		return int(value)
	}
	text := func() string {
		index := number()
		if index == 0 {
			length := number()
			known, packed = append(known, string(packed[:length])), packed[length:]
			index = len(known)
		}
		return known[index-1]
	}
	var visit func(*Node)
	visit = func(n *Node) {
		n.Name, n.Text, n.Layer, n.Position.File = text(), text(), text(), text()
		n.Kind, n.Position.Line, n.Position.Column = Kind(number()), int32(number()), int32(number())
		count := number()
		if room -= count; count > 0 && room >= 0 {
			n.Children = make([]*Node, count)
		}
		for i := 0; i < count && room >= 0; i++ {
			n.Children[i] = &Node{}
			visit(n.Children[i])
		}
	}
	if visit(n); room < 0 {
		return ErrTooManyNodes
	}
	return nil
}
