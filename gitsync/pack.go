package gitsync

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// A pack is a pack file on disk, and its index in memory.
type pack struct {
	path  string
	index *idxfile.MemoryIndex
}

func loadPack(indexPath string) (*pack, error) {
	file, err := os.Open(indexPath)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	index := idxfile.NewMemoryIndex()
	if err := idxfile.NewDecoder(file).Decode(index); err != nil {
		return nil, fmt.Errorf("%s: %w", indexPath, err)
	}
	return &pack{path: strings.TrimSuffix(indexPath, ".idx") + ".pack", index: index}, nil
}

func (p *pack) open(deltaBases gitcache.Object) (*packfile.Packfile, error) {
	file, err := osfs.Default.Open(p.path)
	if err != nil {
		return nil, err
	}
	// With no file system, go-git reads objects at once instead of reopening the file later.
	return packfile.NewPackfileWithCache(p.index, nil, file, deltaBases, 0), nil
}

func (p *pack) addWithPrefix(prefix string, found map[plumbing.Hash]bool) error {
	if plumbing.IsHash(prefix) {
		hash := plumbing.NewHash(prefix)
		has, err := p.index.Contains(hash)
		if has {
			found[hash] = true
		}
		return err
	}
	entries, err := p.index.Entries()
	if err != nil {
		return err
	}
	defer entries.Close()

	for {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if strings.HasPrefix(entry.Hash.String(), prefix) {
			found[entry.Hash] = true
		}
	}
}

// packMatches reports whether a pack still has the checksum that it came with.
func packMatches(path string, size int64, checksum string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	digest := sha1.New()
	_, err = io.CopyN(digest, file, size-sha1.Size)
	return err == nil && hex.EncodeToString(digest.Sum(nil)) == checksum
}
