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
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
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

	mutex       sync.Mutex
	directories []string
	packs       map[string]*pack // by the path of the index
	deltaBases  gitcache.Object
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

func (s *objectStore) read(hash plumbing.Hash) (object plumbing.EncodedObject, err error) {
	err = s.access(hash, func(pack *packfile.Packfile, offset int64) (err error) {
		object, err = pack.GetByOffset(offset)
		return err
	}, func(kind plumbing.ObjectType, size int64, content io.Reader) error {
		loose := new(plumbing.MemoryObject)
		loose.SetType(kind)
		object = loose
		_, err := io.CopyN(loose, content, size)
		return err
	})
	if err == nil && object.Hash() != hash {
		err = s.explain(fmt.Errorf("object %s does not match its hash", hash))
	}
	return object, err
}

func (s *objectStore) size(hash plumbing.Hash) (size int64, err error) {
	if s.partial.Load() && !s.hasPacked(hash) {
		return maxLoadedSize, nil
	}
	err = s.access(hash, func(pack *packfile.Packfile, offset int64) (err error) {
		size, err = pack.GetSizeByOffset(offset)
		return err
	}, func(_ plumbing.ObjectType, looseSize int64, _ io.Reader) error {
		size = looseSize
		return nil
	})
	return size, err
}

type (
	packedReader func(pack *packfile.Packfile, offset int64) error
	looseReader  func(kind plumbing.ObjectType, size int64, content io.Reader) error
)

// access hands an object to the reader that suits the way it is stored.
func (s *objectStore) access(hash plumbing.Hash, packed packedReader, loose looseReader) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	err := s.accessOnce(hash, packed, loose)
	if errors.Is(err, fs.ErrNotExist) {
		// A repack may have moved it.
		if err = s.scan(); err == nil {
			err = s.accessOnce(hash, packed, loose)
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s.explain(fmt.Errorf("object %s is missing", hash))
	case err != nil:
		return s.explain(fmt.Errorf("object %s: %w", hash, err))
	}
	return nil
}

func (s *objectStore) accessOnce(hash plumbing.Hash, packed packedReader, loose looseReader) error {
	if pack, offset := s.findPacked(hash); pack != nil {
		file, err := pack.open(s.deltaBases)
		if err != nil {
			return err
		}
		defer file.Close()
		return packed(file, offset)
	}
	name := hash.String()
	for _, directory := range s.directories {
		if err := readLoose(filepath.Join(directory, name[:2], name[2:]), loose); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fs.ErrNotExist
}

func readLoose(path string, read looseReader) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	content, err := objfile.NewReader(file)
	if err != nil {
		return err
	}
	defer content.Close()

	kind, size, err := content.Header()
	if err != nil {
		return err
	}
	return read(kind, size, content)
}

// withPrefix returns the objects whose hashes start with two or more lowercase digits.
func (s *objectStore) withPrefix(prefix string) (map[plumbing.Hash]bool, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()

	found := map[plumbing.Hash]bool{}
	for _, pack := range s.packs {
		if err := pack.addWithPrefix(prefix, found); err != nil {
			return nil, s.explain(err)
		}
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
