package gitsync

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"slices"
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

func (p *pack) load(offset int64, withContent bool, deltaBases gitcache.Object) (plumbing.EncodedObject, error) {
	file, err := osfs.Default.Open(p.path)
	if err != nil {
		return nil, err
	}
	// With no file system, go-git reads objects at once instead of reopening the file later.
	objects := packfile.NewPackfileWithCache(p.index, nil, file, deltaBases, 0)
	defer objects.Close()

	if withContent {
		return objects.GetByOffset(offset)
	}
	size, err := objects.GetSizeByOffset(offset)
	object := new(plumbing.MemoryObject)
	object.SetSize(size)
	return object, err
}

func (p *pack) addWithPrefix(prefix string, found map[plumbing.Hash]bool) {
	// The index groups its hashes by their first byte, and an odd last digit fills no byte.
	start, _ := hex.DecodeString(prefix)
	group := p.index.FanoutMapping[start[0]]
	if group < 0 {
		return
	}
	for name := range slices.Chunk(p.index.Names[group], sha1.Size) {
		if bytes.HasPrefix(name, start) && strings.HasPrefix(hex.EncodeToString(name), prefix) {
			found[plumbing.Hash(name)] = true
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
