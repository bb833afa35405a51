package gitsync

import (
	"bytes"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const maxObjectSize = 256 << 20

var errObjectTooLarge = errorOf(errNeedsPerson,
	"the history holds a file of more than %d MiB: remove it from the history, or move the source to a repository of its own", maxObjectSize>>20)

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

// indexPack checks a whole pack, and returns its checksum and its encoded index.
func indexPack(ctx context.Context, file io.ReadSeeker) (checksum string, encoded []byte, err error) {
	file = interruptible{file, ctx.Err}
	if err := checkObjectSizes(file); err != nil {
		return "", nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return "", nil, err
	}
	writer := new(idxfile.Writer)
	parser, err := packfile.NewParser(packfile.NewScanner(file), writer)
	if err != nil {
		return "", nil, err
	}
	hash, err := parser.Parse()
	if err != nil {
		return "", nil, err
	}
	if hash.IsZero() { // the parser accepts a pack that ends just before its checksum
		return "", nil, io.ErrUnexpectedEOF
	}
	index, err := writer.Index()
	if err != nil {
		return "", nil, err
	}
	var buffer bytes.Buffer
	_, err = idxfile.NewEncoder(&buffer).Encode(index)
	return hash.String(), buffer.Bytes(), err
}

// checkObjectSizes comes first because the parser holds each object in memory,
// and a small pack can expand to more than the host has.
func checkObjectSizes(file io.ReadSeeker) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	scanner := packfile.NewScanner(file)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		if header.Length > maxObjectSize {
			return errObjectTooLarge
		}
		start := &boundedBuffer{limit: 2 * binary.MaxVarintLen64}
		if _, _, err := scanner.NextObject(start); err != nil {
			return err
		}
		if header.Type.IsDelta() && deltaResultSize(start.data) > maxObjectSize {
			return errObjectTooLarge
		}
	}
	return nil
}

// deltaResultSize reads the second of the two sizes that start a delta.
func deltaResultSize(delta []byte) uint64 {
	_, width := binary.Uvarint(delta)
	if width > 0 {
		if size, width := binary.Uvarint(delta[width:]); width > 0 {
			return size
		}
	}
	return math.MaxUint64
}

type interruptible struct {
	io.ReadSeeker
	interrupted func() error
}

func (r interruptible) Read(buffer []byte) (int, error) {
	if err := r.interrupted(); err != nil {
		return 0, err
	}
	return r.ReadSeeker.Read(buffer)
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
