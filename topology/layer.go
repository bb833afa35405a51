package topology

import "slices"

// Layer is the validated, partial content of one layer.
type Layer struct {
	name     string
	external bool
	partial  bool
	root     *Node
}

// NewLayer validates the documents of a layer's directories and joins them as
// peers. It always returns a layer: what it reported as wrong is marked there,
// so that later stages can report the rest. An Invalid directory stands for
// documents that could not be read.
func NewLayer(name string, directories ...*Node) (*Layer, Diagnostics) {
	var w walk
	var peers []*Node
	for _, directory := range directories {
		if valid := w.validate(directory, rootShape); valid.usable() {
			peers = append(peers, valid)
		}
	}
	layer := &Layer{name: name, partial: w.lostObjects || len(peers) < len(directories), root: &Node{Kind: Struct, Layer: name}}
	if len(peers) > 0 {
		layer.root = w.join(peers, rootShape)
	}
	return layer, w.found
}

// Root returns the layer's values.
func (l *Layer) Root() *Node { return l.root }

// External returns the layer as one from outside the topology repository. Its
// backends may wait for a frontend that does not exist yet.
func (l *Layer) External() *Layer {
	external := *l
	external.external = true
	return &external
}

// Places returns the position of each object that the layer mentions, and of
// each collection that has none.
func (l *Layer) Places() []Position {
	var places []Position
	for _, collection := range l.root.Children {
		if collection.usable() && len(collection.Children) == 0 {
			places = append(places, collection.Position)
		}
		for _, entry := range collection.Children {
			places = append(places, entry.Position)
		}
	}
	return places
}

// join unifies the values that peer directories give to one field.
func (w *walk) join(peers []*Node, s *shape) *Node {
	first := peers[0]
	if len(peers) == 1 {
		return first
	}
	if i := slices.IndexFunc(peers, func(n *Node) bool { return !n.usable() }); i >= 0 {
		return peers[i]
	}
	for _, peer := range peers[1:] {
		if !w.agree(first, peer, s) {
			return first.invalidated(first.Name)
		}
	}
	if s.kind != Struct {
		return first
	}

	var all, joined []*Node
	for _, peer := range peers {
		all = append(all, peer.Children...)
	}
	sortByName(all)
	for len(all) > 0 {
		name, count := all[0].Name, 1
		for count < len(all) && all[count].Name == name {
			count++
		}
		w.enter(name)
		joined = append(joined, w.join(all[:count], s.member(name)))
		w.leave()
		all = all[count:]
	}
	return first.withChildren(joined)
}

func (w *walk) agree(first, peer *Node, s *shape) bool {
	switch {
	case s.kind != Struct && !first.sameValue(peer):
		w.found.Errorf(peer.Position, "%s: %s conflicts with %s from another directory of layer %s", w.path, peer, first, peer.Layer).
			Note(first.Position, "set to %s here", first).
			Fix("directories of one layer are peers: keep one value, or move the override to a later layer")
	case s.isObject() && first.isTrue("remove") != peer.isTrue("remove"):
		if first.isTrue("remove") {
			first, peer = peer, first
		}
		w.found.Errorf(peer.At("remove"), "%s: removed here, but set by another directory of layer %s", w.path, peer.Layer).
			Note(first.Position, "set here").
			Fix("directories of one layer are peers: move the removal to a later layer")
	default:
		return true
	}
	return false
}
