package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vipsmith/vipsmith/gitsync"
)

// A directory is opened anew on each fetch, so it can be swapped by a rename or a symbolic link.
type directory struct {
	path     string
	clusterf *Clusterf // nil if it holds CUE
	inUse    *os.Root  // behind the snapshot that the caller has
	fetched  *os.Root  // behind one that it may never get
	history  *gitsync.Repository
	tracked  *gitsync.Repository // its upstream
}

func (d *directory) String() string {
	if d.clusterf != nil {
		return clusterfPrefix + d.path
	}
	return d.path
}

func (d *directory) fetch(context.Context) (Snapshot, error) {
	root, err := os.OpenRoot(d.path)
	if err != nil {
		return Snapshot{}, d.unreadable(err)
	}
	closeRoot(d.fetched)
	d.fetched = root
	snapshot := Snapshot{Name: d.String(), FS: root.FS(), Clusterf: d.clusterf}
	if d.clusterf == nil {
		snapshot.Dir = d.path
	}
	return snapshot, nil
}

func (d *directory) unreadable(err error) error {
	if withPath, ok := errors.AsType[*os.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("cannot open the source %s (%w): give --source a directory or a git URL", d.path, err)
}

func (d *directory) delivered() {
	closeRoot(d.inUse)
	d.inUse, d.fetched = d.fetched, nil
}

func (d *directory) close() error {
	closeRoot(d.inUse)
	closeRoot(d.fetched)
	var err error
	for _, repository := range []*gitsync.Repository{d.history, d.tracked} {
		if repository != nil {
			err = errors.Join(err, repository.Close())
		}
	}
	return err
}

func closeRoot(root *os.Root) {
	if root != nil {
		_ = root.Close() // nothing was written through it
	}
}

func (d *directory) openHistory() error {
	if d.history != nil {
		return nil
	}
	location, err := d.locationInGit()
	if err == nil {
		d.history, err = gitsync.Open(location, gitsync.Options{})
	}
	return err
}

func (d *directory) base(ctx context.Context, revision string) (Snapshot, error) {
	if err := d.openHistory(); err != nil {
		return Snapshot{}, err
	}
	commit, err := d.history.FetchAt(ctx, revision)
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := fromGit(d.String(), commit)
	snapshot.Clusterf = d.clusterf
	return snapshot, nil
}

// locationInGit returns the directory's place in the enclosing work tree, as a file:// URL.
func (d *directory) locationInGit() (string, error) {
	path, err := physicalPath(d.path)
	if err != nil {
		return "", d.unreadable(err)
	}
	top, subdirectory := path, ""
	for {
		if _, err := os.Stat(filepath.Join(top, ".git")); err == nil {
			break
		}
		if filepath.Dir(top) == top {
			return "", fmt.Errorf("%s: %w: it is not in a git work tree", d.path, ErrNoRepository)
		}
		top, subdirectory = filepath.Dir(top), filepath.Join(filepath.Base(top), subdirectory)
	}
	location := gitsync.FileURL(top)
	if subdirectory != "" {
		location += "#:" + filepath.ToSlash(subdirectory)
	}
	return location, nil
}

// physicalPath avoids filepath.Abs, which reads "../x" against $PWD, where the
// kernel reads it against the directory that $PWD links to.
func physicalPath(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	current, err := os.Getwd()
	if err != nil {
		return "", err
	}
	current, err = filepath.EvalSymlinks(current)
	return filepath.Join(current, path), err
}
