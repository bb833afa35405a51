package gitsync

import (
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A treeFile loads its content on the first Read.
type treeFile struct {
	files   *treeFS
	path    string
	info    fileInfo
	content io.Reader
}

func (f *treeFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *treeFile) Close() error               { return nil }

func (f *treeFile) Read(buffer []byte) (int, error) {
	if f.content == nil {
		content, err := f.files.content(f.info.entry.Hash)
		if err != nil {
			return 0, &fs.PathError{Op: "read", Path: f.path, Err: err}
		}
		f.content = content
	}
	return f.content.Read(buffer)
}

type treeDirectory struct {
	files  *treeFS
	path   string
	info   fileInfo
	unread []object.TreeEntry
}

func (d *treeDirectory) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *treeDirectory) Close() error               { return nil }

func (d *treeDirectory) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.path, Err: errIsDirectory}
}

func (d *treeDirectory) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.unread) {
		count = len(d.unread)
	}
	entries := make([]fs.DirEntry, count)
	for i, entry := range d.unread[:count] {
		entries[i] = dirEntry{directory: d, entry: entry}
	}
	d.unread = d.unread[count:]
	return entries, nil
}

type dirEntry struct {
	directory *treeDirectory
	entry     object.TreeEntry
}

func (e dirEntry) Name() string      { return e.entry.Name }
func (e dirEntry) IsDir() bool       { return e.Type().IsDir() }
func (e dirEntry) Type() fs.FileMode { return modeOf(e.entry).Type() }

// Hash names the content, so that a reader can tell that it has it already.
func (e dirEntry) Hash() plumbing.Hash { return e.entry.Hash }

func (e dirEntry) Info() (fs.FileInfo, error) {
	info, err := e.directory.files.describe(e.entry)
	if err != nil {
		return nil, &fs.PathError{Op: "lstat", Path: path.Join(e.directory.path, e.entry.Name), Err: err}
	}
	return info, nil
}

type fileInfo struct {
	entry object.TreeEntry
	size  int64
}

func (i fileInfo) Name() string       { return i.entry.Name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) Mode() fs.FileMode  { return modeOf(i.entry) }
func (i fileInfo) IsDir() bool        { return i.Mode().IsDir() }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) Sys() any           { return nil }

func modeOf(entry object.TreeEntry) fs.FileMode {
	switch entry.Mode {
	case filemode.Dir, filemode.Submodule:
		return fs.ModeDir | 0o555
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Executable:
		return 0o555
	default:
		return 0o444
	}
}
