package compile

import (
	"testing"
	"testing/fstest"

	"github.com/vipsmith/vipsmith/internal/source"
)

// An agent compiles again only when the digest changes.
func TestTheDigestCoversClusterfTrees(t *testing.T) {
	digestOf := func(file, content string) string {
		tree := fstest.MapFS{"services/web/frontend": {Data: []byte("{}")}, "routes/r": {Data: []byte("{}")}}
		tree[file] = &fstest.MapFile{Data: []byte(content)}
		sources, err := ReadHost([]source.Snapshot{{Name: "clusterf:t", FS: tree, Clusterf: &source.Clusterf{Dir: "t"}}}, "gw")
		if err != nil {
			t.Fatal(err)
		}
		return sources.Digest()
	}
	base := digestOf("routes/r", "{}")
	if digestOf(".editor.swp", "x") != base {
		t.Error("a dot file changes the digest")
	}
	for file, content := range map[string]string{
		"routes/r": `{"IPVSMethod": "masq"}`, "services/web/frontend": `{"tcp": 80}`, "services/web/backends/a": "{}", "stray": "",
	} {
		if digestOf(file, content) == base {
			t.Errorf("%s leaves the digest as it was", file)
		}
	}
}
