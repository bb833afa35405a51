package gitsync

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
)

// An objectStore reads git "objects" directories, and holds no file open
// between calls. It stands in for go-git's storage, which is not safe for
// concurrent use, trusts content without hashing it, does not notice a repack,
// and leaves a descriptor open whenever it sizes a loose object.
type objectStore struct {
	// explain turns the failure to read an object into the owner's error.
	explain func(error) error
	// partial says that a file which is missing was too large to be indexed.
	partial atomic.Bool
	// lastSized spares opening a file the work that looking at it has just done.
	lastSized atomic.Pointer[sizedObject]

	mutex       sync.Mutex
	directories []string
	packs       map[string]*pack // by the path of the index
	deltaBases  gitcache.Object
}

type sizedObject struct {
	hash plumbing.Hash
	size int64
}

func newObjectStore(explain func(error) error) *objectStore {
	return &objectStore{explain: explain, deltaBases: gitcache.NewObjectLRU(8 * gitcache.MiByte)}
}

// use makes the store serve what the directories hold now.
func (s *objectStore) use(directories ...string) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	s.directories = directories
	// Small objects take several times the room that the cache counts for them.
	s.deltaBases.Clear()
	return s.scan()
}

func (s *objectStore) scan() error {
	packs := map[string]*pack{}
	for _, directory := range s.directories {
		entries, err := readDirIfPresent(filepath.Join(directory, "pack"))
		if err != nil {
			return err
		}
		for _, entry := range entries {
			path := filepath.Join(directory, "pack", entry.Name())
			if filepath.Ext(path) != ".idx" {
				continue
			}
			pack := s.packs[path]
			if pack == nil {
				if pack, err = loadPack(path); errors.Is(err, fs.ErrNotExist) {
					continue
				} else if err != nil {
					return err
				}
			}
			packs[path] = pack
		}
	}
	s.packs = packs
	return nil
}

func (s *objectStore) hasPacked(hash plumbing.Hash) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	pack, _ := s.findPacked(hash)
	return pack != nil
}

func (s *objectStore) findPacked(hash plumbing.Hash) (*pack, int64) {
	for _, pack := range s.packs {
		if offset, err := pack.index.FindOffset(hash); err == nil {
			return pack, offset
		}
	}
	return nil, 0
}

func (s *objectStore) read(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	object, err := s.load(hash, true)
	if err == nil && object.Hash() != hash {
		return nil, s.explain(fmt.Errorf("object %s does not match its hash", hash))
	}
	return object, err
}

func (s *objectStore) size(hash plumbing.Hash) (int64, error) {
	if s.partial.Load() && !s.hasPacked(hash) {
		return maxLoadedSize, nil
	}
	if last := s.lastSized.Load(); last != nil && last.hash == hash {
		return last.size, nil
	}
	object, err := s.load(hash, false)
	if err != nil {
		return 0, err
	}
	s.lastSized.Store(&sizedObject{hash, object.Size()})
	return object.Size(), nil
}

// load returns an object. Without its content, only its size is set.
func (s *objectStore) load(hash plumbing.Hash, withContent bool) (plumbing.EncodedObject, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	object, err := s.loadOnce(hash, withContent)
	if errors.Is(err, fs.ErrNotExist) {
		// A repack may have moved it.
		if err = s.scan(); err == nil {
			object, err = s.loadOnce(hash, withContent)
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, s.explain(fmt.Errorf("object %s is missing", hash))
	case err != nil:
		return nil, s.explain(fmt.Errorf("object %s: %w", hash, err))
	}
	return object, nil
}

func (s *objectStore) loadOnce(hash plumbing.Hash, withContent bool) (plumbing.EncodedObject, error) {
	if pack, offset := s.findPacked(hash); pack != nil {
		return pack.load(offset, withContent, s.deltaBases)
	}
	name := hash.String()
	for _, directory := range s.directories {
		if object, err := loadLoose(filepath.Join(directory, name[:2], name[2:]), withContent); !errors.Is(err, fs.ErrNotExist) {
			return object, err
		}
	}
	return nil, fs.ErrNotExist
}

func loadLoose(path string, withContent bool) (plumbing.EncodedObject, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	content, err := objfile.NewReader(file)
	if err != nil {
		return nil, err
	}
	defer content.Close()

	kind, size, err := content.Header()
	object := new(plumbing.MemoryObject)
	object.SetType(kind)
	object.SetSize(size)
	if err == nil && withContent {
		_, err = io.CopyN(object, content, size)
	}
	return object, err
}

// withPrefix returns the objects whose hashes start with two or more lowercase digits.
func (s *objectStore) withPrefix(prefix string) (map[plumbing.Hash]bool, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	found := map[plumbing.Hash]bool{}
	for _, pack := range s.packs {
		pack.addWithPrefix(prefix, found)
	}
	for _, directory := range s.directories {
		entries, err := readDirIfPresent(filepath.Join(directory, prefix[:2]))
		if err != nil {
			return nil, s.explain(err)
		}
		for _, entry := range entries {
			if name := prefix[:2] + entry.Name(); plumbing.IsHash(name) && strings.HasPrefix(name, prefix) {
				found[plumbing.NewHash(name)] = true
			}
		}
	}
	return found, nil
}

func readDirIfPresent(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
