package gitsync

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// maxLoadedSize is past the size of any document.
const maxLoadedSize = 64<<20 + 1

// An indexer hashes a pack's objects. go-git's parser would hold each one in memory, and a repository
// may have large files that nothing reads. Here those are hashed as they stream by or, where a
// delta makes that impossible, left out.
type indexer struct {
	scanner *packfile.Scanner
	index   idxfile.Writer
	// The deltas, by the offset or the hash of their base.
	byOffset map[int64][]packedObject
	byHash   map[plumbing.Hash][]packedObject
	partial  bool
}

type packedObject struct {
	*packfile.ObjectHeader
	crc  uint32
	hash plumbing.Hash
}

// indexPack checks a whole pack. It returns its checksum and its encoded index, and whether that leaves anything out.
func indexPack(ctx context.Context, file io.ReadSeeker) (checksum string, encoded []byte, partial bool, err error) {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return "", nil, false, err
	}
	x := &indexer{scanner: packfile.NewScanner(interruptible{file, ctx.Err}), byOffset: map[int64][]packedObject{}, byHash: map[plumbing.Hash][]packedObject{}}
	bases, err := x.scan()
	if err != nil {
		return "", nil, false, err
	}
	sum, err := x.scanner.Checksum()
	if err != nil || sum.IsZero() { // the scanner accepts a pack that ends just before its checksum
		return "", nil, false, cmp.Or(err, io.ErrUnexpectedEOF)
	}
	for _, base := range bases {
		if err := x.add(base, base.Type, nil); err != nil {
			return "", nil, false, err
		}
	}
	var buffer bytes.Buffer
	if err = x.index.OnFooter(sum); err == nil {
		index, _ := x.index.Index() // it is complete
		_, err = idxfile.NewEncoder(&buffer).Encode(index)
	}
	return sum.String(), buffer.Bytes(), x.partial, err
}

// scan hashes the objects that are no deltas, and returns them.
func (x *indexer) scan() (bases []packedObject, err error) {
	_, count, err := x.scanner.Header()
	for ; err == nil && count > 0; count-- {
		var o packedObject
		if o.ObjectHeader, err = x.scanner.NextObjectHeader(); err != nil {
			break
		}
		hasher := plumbing.NewHasher(o.Type, o.Length)
		_, o.crc, err = x.scanner.NextObject(hasher)
		o.hash = hasher.Sum()
		switch o.Type {
		case plumbing.OFSDeltaObject:
			x.byOffset[o.OffsetReference] = append(x.byOffset[o.OffsetReference], o)
		case plumbing.REFDeltaObject:
			x.byHash[o.Reference] = append(x.byHash[o.Reference], o)
		default:
			bases = append(bases, o)
		}
		if o.Length >= maxLoadedSize && o.Type != plumbing.BlobObject && !o.Type.IsDelta() {
			err = errObjectTooLarge
		}
	}
	return bases, err
}

// add indexes an object, and then the deltas on it. Its content is nil unless it is a delta's result.
// It goes on to the last delta in a loop, so that a long chain holds only two contents at a time.
func (x *indexer) add(o packedObject, kind plumbing.ObjectType, content []byte) (err error) {
	for isChained := true; isChained && err == nil; {
		x.index.Add(o.hash, uint64(o.Offset), o.crc)
		deltas := slices.Concat(x.byOffset[o.Offset], x.byHash[o.hash])
		delete(x.byHash, o.hash)
		if len(deltas) > 0 && content == nil && o.Length < maxLoadedSize {
			content, err = x.load(o)
		}
		slices.SortStableFunc(deltas, func(a, b packedObject) int { return len(x.byOffset[a.Offset]) - len(x.byOffset[b.Offset]) })
		isChained = false
		for i := 0; i < len(deltas) && err == nil; i++ {
			var result []byte
			if result, err = x.patch(o, content, deltas[i]); result == nil {
				continue
			}
			deltas[i].hash = plumbing.ComputeHash(kind, result)
			if i < len(deltas)-1 {
				err = x.add(deltas[i], kind, result)
			} else {
				o, content, isChained = deltas[i], result, true
			}
		}
	}
	return err
}

// patch returns nil for a result that is too large.
func (x *indexer) patch(base packedObject, content []byte, delta packedObject) (result []byte, err error) {
	var patch []byte
	if max(base.Length, delta.Length) < maxLoadedSize {
		patch, err = x.load(delta)
	}
	if err != nil || deltaResultSize(patch) >= maxLoadedSize {
		x.partial = true
		return nil, err
	}
	if result, err = packfile.PatchDelta(content, patch); err == nil && result == nil {
		result = []byte{}
	}
	return result, err
}

func (x *indexer) load(o packedObject) ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, o.Length))
	_, err := x.scanner.SeekObjectHeader(o.Offset)
	if err == nil {
		_, _, err = x.scanner.NextObject(content)
	}
	return content.Bytes(), err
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

var errObjectTooLarge = errorOf(errPermanent, "the history holds a commit or a directory listing of more than %d MiB: remove it from the history", maxLoadedSize>>20)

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
