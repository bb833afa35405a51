// Package state keeps the agent's state directory: the last good plans, what the
// agent owns, and what operators have ordered. Every file is replaced atomically,
// and carries a format version and a checksum.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/vipsmith/vipsmith/internal/atomicfile"
	"github.com/vipsmith/vipsmith/render"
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
	// written holds the checksum of each file, so that an unchanged record costs no write.
	written map[string]string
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
	lender := lenderOf(d.path)
	if d.lock, err = lock(filepath.Join(d.path, lockFile)); err != nil {
		return err
	}
	if lender != nil {
		if d.giveBack, err = lender.lend(d.path); err != nil {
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
	return &Dir{path: path, readOnly: true, written: map[string]string{}}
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

// Saved is the content of a state directory. A missing record is empty.
type Saved struct {
	Owned   *Owned
	Applied *Applied
	Orders  *Orders
	Runtime *Runtime
	Pods    *Pods
	// Plan is that of the current revision, and nil if there is none.
	Plan *render.HostPlan
	// Damage says which files were set aside, and are now empty.
	Damage []error
}

// IsUpgraded reports whether an earlier release may have left the state as it is.
func (s *Saved) IsUpgraded() bool { return s.Plan != nil && !s.Owned.Complete }

// Load reads every record. It fails, and touches nothing, if one is of a newer
// format or cannot be read.
func (d *Dir) Load() (*Saved, error) {
	s := &Saved{}
	var failures [6]error
	s.Owned, failures[0] = load[Owned](d)
	s.Applied, failures[1] = load[Applied](d)
	s.Orders, failures[2] = load[Orders](d)
	s.Runtime, failures[3] = load[Runtime](d)
	s.Pods, failures[4] = load[Pods](d)
	if current := s.Applied.Current(); current != nil {
		if s.Plan, failures[5] = d.LoadPlan(current.Plan); s.Plan == nil {
			s.Applied = &Applied{}
		}
	}
	for _, err := range failures {
		if err != nil && !errors.Is(err, ErrDamaged) {
			return nil, err
		}
	}
	for _, err := range failures {
		if damaged, ok := errors.AsType[*fs.PathError](err); ok {
			s.Damage = append(s.Damage, err)
			if !d.readOnly {
				_ = os.Rename(damaged.Path, filepath.Join(d.path, damagedName(damaged.Path))) // or else the next save replaces it
			}
		}
	}
	return s, nil
}

// There is one name for each kind of file, so damaged ones cannot pile up.
func damagedName(path string) string {
	if filepath.Base(filepath.Dir(path)) == plansDir {
		return "plan.json.damaged"
	}
	return filepath.Base(path) + ".damaged"
}

func load[T any, R interface {
	*T
	record
}](d *Dir) (*T, error) {
	value := R(new(T))
	checksum, err := d.read(value.fileName(), value)
	if errors.Is(err, fs.ErrNotExist) {
		return new(T), nil
	} else if err != nil {
		return new(T), err
	}
	d.written[value.fileName()] = checksum
	return value, nil
}

func (d *Dir) read(name string, value any) (checksum string, err error) {
	path := filepath.Join(d.path, name)
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	if checksum, err = decode(content, value); err != nil {
		return "", &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return checksum, nil
}

// Lost reports whether a file that was saved has gone. Each is then written
// again by its next Save.
func (d *Dir) Lost(applied *Applied) bool {
	names := slices.Collect(maps.Keys(d.written))
	if current := applied.Current(); current != nil {
		names = append(names, planFile(current.Plan))
	}
	if d.readOnly || !slices.ContainsFunc(names, func(name string) bool {
		_, err := os.Stat(filepath.Join(d.path, name))
		return errors.Is(err, fs.ErrNotExist)
	}) {
		return false
	}
	for name := range d.written {
		d.written[name] = ""
	}
	_ = os.MkdirAll(filepath.Join(d.path, plansDir), 0o700) // or else the saves fail
	return true
}

// Save replaces a record, unless it is unchanged.
func (d *Dir) Save(r record) error {
	content, checksum, err := encode(r)
	if err != nil || d.readOnly || d.written[r.fileName()] == checksum {
		return err
	}
	if err := d.write(r.fileName(), content); err != nil {
		return err
	}
	d.written[r.fileName()] = checksum
	if applied, ok := r.(*Applied); ok {
		d.prunePlans(applied)
	}
	return nil
}

func (d *Dir) write(name string, content []byte) error {
	if err := atomicfile.Write(filepath.Join(d.path, name), content, 0o600); err != nil {
		return fmt.Errorf("cannot save the agent's state (%w): free some space there, or make it writable", err)
	}
	return nil
}

// A Plan is a host plan, ready to be saved.
type Plan struct {
	*render.HostPlan
	Hash    string
	content []byte
}

// Seal hashes a plan.
func Seal(plan *render.HostPlan) (*Plan, error) {
	content, checksum, err := encode(pack(plan))
	return &Plan{plan, checksum, content}, err
}

func planFile(hash string) string {
	return filepath.Join(plansDir, filepath.Base(hash)+".json")
}

// SavePlan keeps a plan for as long as the saved history names it.
func (d *Dir) SavePlan(plan *Plan) error {
	if d.readOnly {
		return nil
	}
	defer plan.Shed()
	content := plan.content
	if content == nil {
		sealed, err := Seal(plan.HostPlan)
		if err != nil {
			return err
		}
		content = sealed.content
	}
	return d.write(planFile(plan.Hash), content)
}

// Shed frees the encoded form, which a later SavePlan makes anew.
func (p *Plan) Shed() { p.content = nil }

// LoadPlan reads the plan of a revision.
func (d *Dir) LoadPlan(hash string) (*render.HostPlan, error) {
	plan := &packedPlan{}
	_, err := d.read(planFile(hash), plan)
	switch path := filepath.Join(d.path, planFile(hash)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w: the file is gone", ErrDamaged)}
	case err != nil:
		return nil, err
	case plan.Version > render.PlanVersion:
		return nil, &fs.PathError{Op: "read", Path: path, Err: fmt.Errorf("%w, with plan version %d: upgrade vipsmith", ErrNewer, plan.Version)}
	}
	return plan.unpack(), nil
}

func (d *Dir) prunePlans(applied *Applied) {
	entries, _ := os.ReadDir(filepath.Join(d.path, plansDir))
	for _, entry := range entries {
		name := filepath.Join(plansDir, entry.Name())
		if !slices.ContainsFunc(applied.History, func(r Revision) bool { return planFile(r.Plan) == name }) {
			_ = os.Remove(filepath.Join(d.path, name)) // the next save tries again
		}
	}
}
