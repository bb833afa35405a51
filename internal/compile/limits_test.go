package compile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/schema"
	"github.com/vipsmith/vipsmith/topology"
)

func TestUnfitInputIsRefusedBeforeItIsEvaluated(t *testing.T) {
	for want, files := range map[string]fstest.MapFS{
		"levels deep":       {"layers/" + strings.Repeat("d/", maxDepth+1) + "a.cue": documentOf()},
		"larger than 64 Ki": {"layers/base/a.cue": documentOf(), schema.ModuleFile: {Data: []byte(strings.Repeat("\n", maxModuleSize+1))}},
		"may be UTF-16":     {"layers/base/a.cue": {Data: []byte("p\x00a\x00")}},
		"not a regular":     {"layers/base/a.cue": {Mode: os.ModeNamedPipe}},
		"@embed":            {"layers/base/a.cue": documentOf(), "root.cue": {Data: []byte("@extern(embed)\npackage topology")}},
	} {
		if found, evaluations := refusal(t, files); !strings.Contains(found, want) || strings.Count(found, "\n") != 2 || evaluations > 0 {
			t.Errorf("after %d evaluations:\n%swant only %q", evaluations, found, want)
		}
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{"layers/base/a.cue": documentOf()}); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(filepath.Join(dir, "layers", "base", "a.cue"), maxFileSize+1); err != nil {
		t.Fatal(err)
	}
	if found, evaluations := refusal(t, os.DirFS(dir)); !strings.Contains(found, "larger than 64 MiB") || evaluations > 0 {
		t.Errorf("after %d evaluations:\n%s", evaluations, found)
	}
}

func TestReadingStopsAtTheTotalLimits(t *testing.T) {
	files := fstest.MapFS{"a.cue": documentOf(), "b.cue": documentOf()}
	for _, almostSpent := range []*budget{{bytes: maxTotalSize - int64(len(files["a.cue"].Data))}, {entries: maxEntries - 1}} {
		read := newTree(files, "", almostSpent).list(".").documents
		if almostSpent.exceeded == nil || len(read) == len(files) {
			t.Errorf("read %d documents, with %+v", len(read), almostSpent)
		}
	}
}

func TestLongTextsCountTowardsTheLimitOnValues(t *testing.T) {
	stamp := stamper{unit: &unit{}, names: map[string]string{}}
	if stamp.node(&topology.Node{Kind: topology.String, Text: strings.Repeat("x", 100*bytesPerValue)}); stamp.count != 101 {
		t.Errorf("counted as %d values", stamp.count)
	}
}

func TestTooManyPinsAreRefused(t *testing.T) {
	var services []string
	for i := range 250 {
		services = append(services, fmt.Sprintf(`services: s%d: vip: "10.%d.0.0/20"`, i, i))
	}
	if found, _ := refusal(t, fstest.MapFS{"layers/base/a.cue": documentOf(services...)}); !strings.Contains(found, "pins more than 1000000 addresses") {
		t.Error(found)
	}
}
