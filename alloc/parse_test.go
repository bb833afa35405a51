package alloc_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

func TestUnusableLocksAreRefusedWhole(t *testing.T) {
	for text, want := range map[string]string{
		"version 2\nanything\n":                     "format version 2, and this vipsmith reads up to 1",
		"<<<<<<<\nversion 1\n=======\nversion 2\n":  "vipsmith.lock:4:1: the lock has format version 2",
		"version 2 with more words\n" + vipA + "\n": "format version 2",
		"version 1.5\n":                             "is unknown",
		"v\x00e\x00":                                "not UTF-8",
	} {
		lock, found := alloc.Parse([]byte(text))
		if wantOne(t, found, want); lock != nil {
			t.Errorf("%q gives a lock", text)
		}
	}
}

func TestEditorsChangeNothing(t *testing.T) {
	clean := lockOf(vipA, vridA+",b group=g", vipB)
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, " ", " \t"),
		strings.ReplaceAll(clean, "\n", "  # note\n\n  "),
		strings.ReplaceAll(clean, "a,b", "b,a,"),
		strings.TrimSpace(clean),
	} {
		r := newRepository(t).edit(services(`a group: "g"`, `b group: "g"`))
		r.lock = text
		wantOne(t, r.verify())
		r.update().did().has("a/p", ofA, "b/p", "10.0.0.11 #1")
	}
}

func TestALockNeedsItsVersion(t *testing.T) {
	r := newRepository(t).edit(services("a"))
	r.lock = vipA + "\n" + vridA
	wantOne(t, r.verify(), "no version line")
	r.update().has("a/p", ofA)
}

func FuzzParse(f *testing.F) {
	f.Add(lockOf(vipA, vipB+" formerly=c released=2026-01-01T01:00:00+01:00", vridA+",b group=g", "version vip 2001:DB8::1 pool=q services=b"))
	f.Add(lockOf("<<<<<<< a", vridA, "||||||| b", vipA, "=======", "site vrid6 1 pool=p services=c x", ">>>>>>> c"))
	fleet := fleettest.Topology(f, site, services(`a group: "g"`, `b group: "g"`, `c vip: "10.0.0.12"`, "d vrid: 3"))
	f.Fuzz(func(t *testing.T, text string) {
		lock, found := alloc.Parse([]byte(text))
		if (lock == nil) != found.HasErrors() {
			t.Fatalf("lock %v with findings %s", lock, found)
		}
		if lock == nil {
			return
		}
		written := lock.Bytes()
		if again := parse(t, string(written)).Bytes(); !bytes.Equal(written, again) {
			t.Fatalf("%s\ncomes back as\n%s", written, again)
		}
		verified, _ := alloc.Verify(fleet, lock)
		if outcome, _ := settle(t, fleet, text, alloc.Options{Now: start}); outcome != nil {
			alloc.CheckTransition(verified, outcome.Assignment, nil)
			alloc.CheckTransition(alloc.Recorded(lock), outcome.Assignment, nil)
		}
	})
}
