package gitsync

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

const (
	maxLinks      = 8 // as in os.Root
	maxLinkLength = 4096
)

var (
	errNotDirectory = errors.New("not a directory")
	errIsDirectory  = errors.New("is a directory")
	errSubmodule    = errors.New("is a git submodule, which is not fetched: commit its files, or name its repository as another source")
	errLinkAbsolute = errors.New("symbolic link is absolute: make it relative, and keep it inside the source")
	errLinkEscapes  = errors.New("symbolic link escapes from the source: keep it inside, or copy the file")
	errLinkLoop     = errors.New("too many levels of symbolic links: look for a loop")
)

// A treeFS serves a git tree.
type treeFS struct {
	objects *objectStore
	root    object.TreeEntry

	mutex sync.Mutex
	trees map[plumbing.Hash][]object.TreeEntry // sorted by name
}

var (
	_ fs.ReadLinkFS = (*treeFS)(nil)
	_ fs.StatFS     = (*treeFS)(nil)
)

func newTreeFS(objects *objectStore, tree plumbing.Hash) *treeFS {
	root := object.TreeEntry{Name: ".", Mode: filemode.Dir, Hash: tree}
	return &treeFS{objects: objects, root: root, trees: map[plumbing.Hash][]object.TreeEntry{}}
}

// subtree differs from fs.Sub in that links cannot leave the result.
func (t *treeFS) subtree(name string) (*treeFS, error) {
	entry, err := t.walk(name, true)
	if err != nil {
		return nil, err
	}
	if _, err := t.children(entry); err != nil {
		return nil, err
	}
	return newTreeFS(t.objects, entry.Hash), nil
}

func (t *treeFS) Open(name string) (fs.File, error) {
	info, err := t.stat("open", name, true)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return &treeFile{files: t, path: name, info: info}, nil
	}
	children, err := t.children(info.entry)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return &treeDirectory{files: t, path: name, info: info, unread: children}, nil
}

func (t *treeFS) Stat(name string) (fs.FileInfo, error)  { return t.stat("stat", name, true) }
func (t *treeFS) Lstat(name string) (fs.FileInfo, error) { return t.stat("lstat", name, false) }

func (t *treeFS) ReadLink(name string) (string, error) {
	info, err := t.stat("readlink", name, false)
	if err != nil {
		return "", err
	}
	target, err := t.linkTarget(info.entry)
	if err != nil {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: err}
	}
	return target, nil
}

func (t *treeFS) stat(operation, name string, followLast bool) (fileInfo, error) {
	entry, err := t.walk(name, followLast)
	var info fileInfo
	if err == nil {
		entry.Name = path.Base(name)
		info, err = t.describe(entry)
	}
	if err != nil {
		return info, &fs.PathError{Op: operation, Path: name, Err: err}
	}
	return info, nil
}

func (t *treeFS) describe(entry object.TreeEntry) (info fileInfo, err error) {
	info.entry = entry
	if !info.IsDir() {
		info.size, err = t.objects.size(entry.Hash)
	}
	return info, err
}

// walk resolves a path as a kernel would: ".." leaves the directory that a link led to.
func (t *treeFS) walk(name string, followLast bool) (object.TreeEntry, error) {
	if !fs.ValidPath(name) {
		return t.root, fs.ErrInvalid
	}
	trail := []object.TreeEntry{t.root}
	links := 0
	for pending := strings.Split(name, "/"); len(pending) > 0; {
		part := pending[0]
		pending = pending[1:]
		next, err := t.step(trail, part)
		if err != nil {
			return t.root, err
		}
		last := next[len(next)-1]
		if last.Mode != filemode.Symlink || (len(pending) == 0 && !followLast) {
			trail = next
			continue
		}
		target, err := t.linkTarget(last)
		links++
		switch {
		case err != nil:
			return t.root, err
		case links > maxLinks:
			return t.root, errLinkLoop
		case path.IsAbs(target):
			return t.root, errLinkAbsolute
		}
		pending = append(strings.Split(target, "/"), pending...)
	}
	return trail[len(trail)-1], nil
}

// step moves the end of a trail of directories by one part of a path.
func (t *treeFS) step(trail []object.TreeEntry, part string) ([]object.TreeEntry, error) {
	children, err := t.children(trail[len(trail)-1])
	switch {
	case err != nil:
		return nil, err
	case part == "" || part == ".":
		return trail, nil
	case part == ".." && len(trail) == 1:
		return nil, errLinkEscapes
	case part == "..":
		return trail[:len(trail)-1], nil
	}
	index, found := slices.BinarySearchFunc(children, object.TreeEntry{Name: part}, compareNames)
	if !found {
		return nil, fs.ErrNotExist
	}
	return append(trail, children[index]), nil
}

func (t *treeFS) children(directory object.TreeEntry) ([]object.TreeEntry, error) {
	if directory.Mode == filemode.Submodule {
		return nil, errSubmodule
	} else if directory.Mode != filemode.Dir {
		return nil, errNotDirectory
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()

	if entries, known := t.trees[directory.Hash]; known {
		return entries, nil
	}
	encoded, err := t.objects.read(directory.Hash)
	if err != nil {
		return nil, err
	}
	entries, err := decodeTree(encoded)
	if err != nil {
		return nil, fmt.Errorf(`tree %s is malformed (%w): run "git fsck" on the repository`, directory.Hash, err)
	}
	t.trees[directory.Hash] = entries
	return entries, nil
}

func decodeTree(encoded plumbing.EncodedObject) ([]object.TreeEntry, error) {
	var tree object.Tree
	if err := tree.Decode(encoded); err != nil {
		return nil, err
	}
	slices.SortFunc(tree.Entries, compareNames)
	for i, entry := range tree.Entries {
		repeated := i > 0 && tree.Entries[i-1].Name == entry.Name
		if repeated || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return nil, fmt.Errorf("bad or repeated name %q", entry.Name)
		}
	}
	return tree.Entries, nil
}

func compareNames(a, b object.TreeEntry) int { return strings.Compare(a.Name, b.Name) }

func (t *treeFS) linkTarget(link object.TreeEntry) (string, error) {
	if link.Mode != filemode.Symlink {
		return "", fs.ErrInvalid
	}
	size, err := t.objects.size(link.Hash)
	if err != nil {
		return "", err
	}
	if size == 0 || size > maxLinkLength {
		return "", fmt.Errorf("symbolic link has a target of %d bytes: remove it", size)
	}
	content, err := t.content(link.Hash)
	if err != nil {
		return "", err
	}
	target, err := io.ReadAll(content)
	return string(target), err
}

func (t *treeFS) content(blob plumbing.Hash) (io.Reader, error) {
	encoded, err := t.objects.read(blob)
	if err != nil {
		return nil, err
	}
	return encoded.Reader() // it is in memory, so there is nothing to close
}
