package draft

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// servicesPerDirectory keeps each directory, which CUE evaluates as a whole, small.
const servicesPerDirectory = 50

// WriteLayer saves a document as a layer, whole or not at all, and returns its
// files. The directory must be new or empty.
func WriteLayer(dir, name string, document *Node) ([]string, error) {
	dir = filepath.Clean(dir)
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: give --out a new directory, such as layers/20-%s", dir, name)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return nil, err
	}
	// A layer's reader skips names that start with a dot.
	staging, err := os.MkdirTemp(filepath.Dir(dir), ".import-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(staging)

	staged := filepath.Join(staging, "layer")
	var written []string
	for _, part := range split(name, document) {
		if err := writePart(filepath.Join(staged, part.Name), part); err != nil {
			return nil, err
		}
		written = append(written, filepath.Join(dir, part.Name))
	}
	if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.Rename(staged, dir); err != nil {
		return nil, err
	}
	return written, nil
}

func writePart(path string, part *Node) error {
	text, err := Format(part)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o666)
}

// split returns documents that are named after their files. A large layer has no
// file at its top, since every directory below would evaluate that again.
func split(name string, document *Node) []*Node {
	file, at := name+".cue", document.Position
	services := document.Field("services")
	if services == nil || len(services.Children) <= servicesPerDirectory {
		return []*Node{Object(file, at, document.Children...)}
	}
	var parts []*Node
	if site := slices.DeleteFunc(slices.Clone(document.Children), func(n *Node) bool { return n == services }); len(site) > 0 {
		parts = append(parts, Object(filepath.Join("site", file), at, site...))
	}
	for i, some := range slices.Collect(slices.Chunk(inReadingOrder(services, true), servicesPerDirectory)) {
		parts = append(parts, Object(filepath.Join(fmt.Sprintf("services-%03d", i+1), file), at, Section("services", some...)))
	}
	return parts
}
