package gitsync

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
)

func TestEveryCutOrAlteredPackIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	f.Git("repack", "-ad")
	paths, err := filepath.Glob(filepath.Join(f.Dir, ".git", "objects", "pack", "*.pack"))
	must(t, err)
	whole := read(t, paths[0])
	if checksum, _, err := indexPack(t.Context(), strings.NewReader(whole)); err != nil || !strings.Contains(paths[0], checksum) {
		t.Fatalf("%s has the checksum %q, %v", paths[0], checksum, err)
	}
	for offset := range len(whole) {
		for kind, damaged := range map[string]string{"cut": whole[:offset], "altered": flipByte(whole, offset)} {
			if _, _, err := indexPack(t.Context(), strings.NewReader(damaged)); err == nil {
				t.Errorf("accepted a pack %s at byte %d of %d", kind, offset, len(whole))
			}
		}
	}
}

// packOfOne returns a pack whose object claims a size, whatever its content.
func packOfOne(t *testing.T, kind plumbing.ObjectType, size uint64, content []byte) string {
	pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x01")
	pack.Write(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(size&0xf)}, size>>4))
	if kind == plumbing.REFDeltaObject {
		pack.Write(make([]byte, sha1.Size))
	}
	compressor := zlib.NewWriter(pack)
	_, err := compressor.Write(content)
	must(t, err)
	must(t, compressor.Close())
	checksum := sha1.Sum(pack.Bytes())
	return pack.String() + string(checksum[:])
}

func TestHugeObjectIsRefusedBeforeItIsExpanded(t *testing.T) {
	t.Parallel()
	delta := binary.AppendUvarint(binary.AppendUvarint(nil, 1000), maxObjectSize+1)
	for _, pack := range []string{
		packOfOne(t, plumbing.BlobObject, maxObjectSize+1, nil),
		packOfOne(t, plumbing.REFDeltaObject, uint64(len(delta)), delta),
	} {
		url := mockServer(t, answerDownload(func(*http.Request) string { return packet("NAK\n") + packet("\x01"+pack) + "0000" }))
		wantLasting(t, fetchError(t, open(t, url, Options{})), "more than 256 MiB")
	}
}
