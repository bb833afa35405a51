package openyurt

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/vipsmith/vipsmith/internal/convert/draft"
	"github.com/vipsmith/vipsmith/topology"
)

// value is a place in a YAML document. What is absent has no node, and the place of its parent.
type value struct {
	node *yaml.Node
	at   topology.Position
}

func (v value) child(node *yaml.Node) value {
	at := topology.Position{File: v.at.File, Line: int32(node.Line), Column: int32(node.Column)}
	if node.Alias != nil {
		node = node.Alias
	}
	return value{node, at}
}

func (v value) content(kind yaml.Kind) []*yaml.Node {
	if v.node == nil || v.node.Kind != kind {
		return nil
	}
	return v.node.Content
}

// pairs returns a mapping's keys and values. Of equal keys the last counts, so those
// of "<<" come first, and those of its first mapping after those of its second.
func (v value) pairs(seen map[*yaml.Node]bool) (pairs [][]*yaml.Node) {
	if seen[v.node] {
		return nil
	}
	seen[v.node] = true
	var own [][]*yaml.Node
	for pair := range slices.Chunk(v.content(yaml.MappingNode), 2) {
		if pair[0].Tag != "!!merge" {
			own = append(own, pair)
			continue
		}
		for _, merged := range append(v.child(pair[1]).items(), v.child(pair[1])) {
			pairs = append(merged.pairs(seen), pairs...)
		}
	}
	return append(pairs, own...)
}

func (v value) get(path ...string) value {
	for _, key := range path {
		found := value{at: v.at}
		for _, pair := range v.pairs(map[*yaml.Node]bool{}) {
			if pair[0].Value == key {
				found = v.child(pair[1])
			}
		}
		v = found
	}
	return v
}

func (v value) keys() []string {
	var keys []string
	for _, pair := range v.pairs(map[*yaml.Node]bool{}) {
		keys = append(keys, pair[0].Value)
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

func (v value) items() []value {
	var items []value
	for _, node := range v.content(yaml.SequenceNode) {
		items = append(items, v.child(node))
	}
	return items
}

func (v value) text() string {
	if v.node == nil || v.node.Tag == "!!null" {
		return ""
	}
	return strings.TrimSpace(v.node.Value)
}

func (v value) name() string                { return v.get("metadata", "name").text() }
func (v value) annotation(key string) value { return v.get("metadata", "annotations", key) }
func (v value) label(key string) value      { return v.get("metadata", "labels", key) }

var errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

// readObjects returns the objects of every document, and of every list in one.
func readObjects(file draft.File, report *draft.Report) []value {
	var objects []value
	// Bytes that are not UTF-8 can only be in comments, or in text that is not read.
	decoder := yaml.NewDecoder(strings.NewReader(strings.ToValidUTF8(file.Text, "?")))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			line := 1
			if match := errorLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
				line, _ = strconv.Atoi(match[1])
			}
			report.Errorf(file.At(line, 1), "this is not YAML: %s", errorLine.ReplaceAllString(err.Error(), "")).Fix(advice)
			return objects
		}
		for _, node := range document.Content {
			switch root := (value{at: file.At(1, 1)}).child(node); {
			case root.get("items").node != nil:
				objects = append(objects, root.get("items").items()...)
			case node.Tag != "!!null":
				objects = append(objects, root)
			}
		}
	}
}
