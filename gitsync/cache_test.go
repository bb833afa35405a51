package gitsync

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func flipByte(content string, offset int) string {
	data := []byte(content)
	data[offset] ^= 0xff
	return string(data)
}

func TestDamagedCacheHeals(t *testing.T) {
	t.Parallel()
	empty := func(string) string { return "" }
	halve := func(content string) string { return content[:len(content)/2] }
	flip := func(content string) string { return flipByte(content, len(content)/2) }
	for name, damage := range map[string]struct {
		pattern string
		edit    func(string) string // nil deletes
	}{
		"truncated pack": {"pack/*.pack", halve}, "empty pack": {"pack/*.pack", empty},
		"altered pack": {"pack/*.pack", flip}, "lost pack": {"pack/*.pack", nil},
		"truncated index": {"pack/*.idx", halve}, "altered index": {"pack/*.idx", flip}, "lost index": {"pack/*.idx", nil},
		"empty manifest": {manifestName, empty}, "lost manifest": {manifestName, nil},
		"later format": {manifestName, func(text string) string { return strings.Replace(text, `"version":1`, `"version":2`, 1) }},
		"lost cache":   {"..", nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, overHTTP)
			inflict := func() {
				paths, err := filepath.Glob(filepath.Join(filepath.Dir(f.cached("pack")[0]), damage.pattern))
				if err != nil || len(paths) == 0 {
					t.Fatalf("nothing to damage: %v", err)
				}
				if damage.edit == nil {
					must(t, os.RemoveAll(paths[0]))
				} else {
					write(t, paths[0], damage.edit(read(t, paths[0])))
				}
			}
			fetch(t, f.open(""))
			inflict()
			restarted := f.open("")
			wantFetch(t, restarted, f.first, "first")

			inflict()
			wantFetch(t, restarted, f.change("second"), "second")
		})
	}
}

func TestLeftoversOfACrashDoNotStopAFetch(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	fetch(t, f.open(""))
	directory := filepath.Dir(f.cached("pack")[0])
	for _, name := range []string{"HEAD", "index.lock", manifestName + ".new", "pack/incoming-1", "pack/pack-1.idx", "pack/pack-1.lock"} {
		write(t, filepath.Join(directory, name), "")
	}
	wantFetch(t, f.open(""), f.change("second"), "second")
	if files := f.cached("pack/*"); len(files) != 4 {
		t.Errorf("want two packs and their indexes, have %v", files)
	}
}

func TestDamageUnderASnapshotIsNotAnAbsentFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	repository := f.open("")
	snapshot := fetch(t, repository)
	must(t, os.RemoveAll(f.options.CacheDir))

	_, err := fs.ReadFile(snapshot.FS, "file")
	wantTransient(t, err, "cache is damaged")
	if errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v reads as a deleted file", err)
	}
	wantFetch(t, repository, f.first, "first")
	wantFile(t, snapshot.FS, "file", "first")
}

func TestUnwritableCacheIsNotBlamedOnTheServer(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	f.options.CacheDir = gittest.TempFile(t, "in the way")
	repository := f.open("")
	wantPermanent(t, fetchError(t, repository), "cannot write the git cache")
	must(t, os.Remove(f.options.CacheDir))
	wantFetch(t, repository, f.first, "first")
}

func TestOnlyUnusedCachesExpire(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	fetch(t, f.open("#"+f.first))
	abandoned := filepath.Dir(f.cached("pack")[0])
	running := f.open("")
	fetch(t, running)
	foreign := filepath.Join(f.options.CacheDir, "foreign")
	must(t, os.MkdirAll(filepath.Join(foreign, "pack"), 0o700))
	for _, directory := range f.cached("") {
		must(t, os.Chtimes(directory, time.Time{}, time.Now().Add(-2*cacheLifetime)))
	}

	snapshot := fetch(t, running)
	fetch(t, f.open("#main"))
	wantFile(t, snapshot.FS, "file", "first")
	if isDirectory(abandoned) || !isDirectory(foreign) {
		t.Errorf("left %v; want %s gone, and only that", f.cached(""), abandoned)
	}
}

func TestSnapshotsAreReadWhileFetching(t *testing.T) {
	t.Parallel()
	f := newFixture(t, overHTTP)
	repository := f.open("")
	first := fetch(t, repository)
	var readers sync.WaitGroup
	for i := range 4 {
		readers.Go(func() {
			for range 50 {
				wantFile(t, first.FS, "file", "first")
			}
			if _, err := repository.Fetch(t.Context()); err != nil {
				t.Error(err)
			}
		})
		text := fmt.Sprint("change ", i)
		wantFetch(t, repository, f.change(text), text)
	}
	readers.Wait()
}
