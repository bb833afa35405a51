// Package atomicfile replaces a file so that a reader, a crash or a full disk
// leaves either all of the old content or all of the new.
package atomicfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

const temporaryMark = ".vipsmith-tmp-"

// Write replaces a file. One that exists keeps its mode, and a symbolic link
// keeps pointing at it.
func Write(path string, content []byte, mode fs.FileMode) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	} else if target, err := os.Readlink(path); err == nil {
		// The link's file does not exist yet.
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + string(filepath.Separator) + target
		}
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	// Unlike Dir, Split leaves a ".." behind a link to the system.
	dir, _ := filepath.Split(path)
	dir = cmp.Or(dir, ".")
	file, err := os.CreateTemp(dir, temporaryMark)
	if err != nil {
		return named(path, err)
	}
	_, err = file.Write(content)
	err = cmp.Or(err, file.Chmod(mode), file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return named(path, err)
	}
	return syncDirectory(dir)
}

// named reports an error under the file's name, not the temporary one.
func named(path string, err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return &fs.PathError{Op: "write", Path: path, Err: err}
}

func syncDirectory(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	// Some file systems cannot sync a directory. The rename stands all the same.
	_ = dir.Sync()
	return nil
}

// Sweep removes what killed writers left in a directory that nobody else writes to.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), temporaryMark) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
