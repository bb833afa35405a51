package build

import (
	"runtime/debug"
	"testing"
)

func TestABuildNamesItsCommit(t *testing.T) {
	for _, c := range []struct{ version, commit, modified, want string }{
		{"v1.2.3", "0b73a45", "false", "v1.2.3 (commit 0b73a45)"},
		{"v1.2.3+dirty", "0b73a45", "true", "v1.2.3+dirty (commit 0b73a45, modified)"},
		{"v1.2.3", "", "", "v1.2.3"},
		{"", "", "", "(devel)"},
	} {
		build := &debug.BuildInfo{
			Main:     debug.Module{Version: c.version},
			Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: c.commit}, {Key: "vcs.modified", Value: c.modified}},
		}
		if got := nameOf(build); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
