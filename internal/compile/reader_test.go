package compile

import (
	"testing"

	"github.com/vipsmith/vipsmith/internal/source"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestAReaderGivesWhatAFreshReadingGives(t *testing.T) {
	repository := gittest.New(t)
	set, err := source.Open([]string{repository.URL()}, source.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	var reader Reader
	repository.Write("layers/10/same.cue", "package topology")
	repository.Symlink("layers/10/link.cue", "../../target")
	for i, content := range []string{"package topology", "package topology // 2", "package other", "\x00", "package topology"} {
		repository.Write("target", content)
		repository.Write("layers/20/changing.cue", content)
		repository.Commit("Change")
		snapshots, err := set.Fetch(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		before := reader.known
		got, _ := reader.Host(snapshots, "gw")
		if want, _ := ReadHost(snapshots, "gw"); got.Digest() != want.Digest() {
			t.Errorf("after %q, the reader gives other sources", content)
		}
		reused := 0
		for key, document := range reader.known {
			if document != nil && before[key] == document {
				reused++
			}
		}
		if reused != min(i, 1) {
			t.Errorf("after %q, %d documents were reused", content, reused)
		}
	}
}
