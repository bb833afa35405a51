// Package state keeps the agent's state directory: the last good plans, what the
// agent owns, and what operators have ordered. Every file is replaced atomically,
// and carries a format version and a checksum.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/internal/system/atomicfile"
)

const (
	plansDir = "plans"
	lockFile = "agent.lock"
)

// ErrInUse means that another process has the directory.
var ErrInUse = errors.New("another vipsmith agent is using it")

var errLink = errors.New("root follows no link that another user may have made")

// Dir is a state directory. It is not safe for concurrent use.
type Dir struct {
	path     string
	lock     *os.File
	readOnly bool
	// giveBack is set while root has the directory of another user.
	giveBack func()
	// known holds each file as it was last read or written, so that an unchanged record costs no write.
	known map[string]stamp
	// last is the plan that was last saved or restored, on which the next may build.
	last *model.Plan
}

// Open creates the directory if need be, and locks it until Close or the end of
// the process. A read-only one saves nothing. Where the directory is another
// user's, what root writes there is that user's after Close.
func Open(path string, readOnly bool) (*Dir, error) {
	d := Peek(path)
	d.readOnly = readOnly
	if err := d.take(); err != nil {
		d.Close()
		return nil, refusal(path, err)
	}
	atomicfile.Sweep(path)
	atomicfile.Sweep(filepath.Join(path, plansDir))
	return d, nil
}

func (d *Dir) take() (err error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	owner := otherOwnerOf(d.path)
	if d.lock, err = lock(filepath.Join(d.path, lockFile)); err != nil {
		return err
	}
	if owner != nil {
		if d.giveBack, err = owner.takeOver(d.path); err != nil {
			return err
		}
	}
	return os.MkdirAll(filepath.Join(d.path, plansDir), 0o700)
}

func refusal(path string, err error) error {
	switch {
	case errors.Is(err, ErrInUse):
		return fmt.Errorf("state directory %s: %w: stop that one, or give another --state-dir", path, err)
	case errors.Is(err, errLink):
		return fmt.Errorf("cannot use the state directory (%w): remove the link, or run as the directory's owner", err)
	}
	return fmt.Errorf("cannot use the state directory (%w): run as root, or give another --state-dir", err)
}

// Peek returns a directory for reading only, even while an agent has it.
func Peek(path string) *Dir {
	return &Dir{path: path, readOnly: true, known: map[string]stamp{}}
}

// WasUsed reports whether an agent has ever run with this directory.
func WasUsed(path string) bool {
	_, err := os.Stat(filepath.Join(path, lockFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// Close unlocks the directory.
func (d *Dir) Close() {
	if d.giveBack != nil {
		d.giveBack()
		d.giveBack = nil
	}
	if d.lock != nil {
		_ = d.lock.Close() // nothing was written to it
	}
}

// A stamp tells whether something else has changed a file.
type stamp struct {
	checksum string
	size     int64
	modified time.Time
}

func (d *Dir) stampOf(name, checksum string) stamp {
	info, err := os.Stat(filepath.Join(d.path, name))
	if err != nil {
		return stamp{size: -1}
	}
	return stamp{checksum, info.Size(), info.ModTime()}
}

func (d *Dir) isIntact(name string) bool {
	known, has := d.known[name]
	return has && known == d.stampOf(name, known.checksum)
}

// read returns the file's format version. Its error is an fs.PathError.
func (d *Dir) read(name string, value any) (version int, err error) {
	path := filepath.Join(d.path, name)
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	e, err := decode(content, value)
	if err != nil {
		return 0, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	d.known[name] = d.stampOf(name, e.Checksum)
	return e.Version, nil
}

// write replaces a file, unless it holds the value already.
func (d *Dir) write(name string, value any) error {
	content, checksum, err := encode(value)
	if err != nil || (d.known[name].checksum == checksum && d.isIntact(name)) {
		return err
	}
	if _, lost := d.known[name]; lost || filepath.Dir(name) == plansDir {
		_ = os.MkdirAll(filepath.Join(d.path, plansDir), 0o700) // or else the write fails
	}
	if err := atomicfile.Write(filepath.Join(d.path, name), content, 0o600); err != nil {
		return fmt.Errorf("cannot save the agent's state (%w): free some space there, or make it writable", err)
	}
	d.known[name] = d.stampOf(name, checksum)
	return nil
}
