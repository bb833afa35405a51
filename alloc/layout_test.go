package alloc_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vipsmith/vipsmith/alloc"
	"github.com/vipsmith/vipsmith/internal/testkit/fleettest"
)

var mergePairs = flag.Int("pairs", 60, "how many pairs of branches to merge for each kind of lock")

func TestGitMergesConcurrentAdditions(t *testing.T) {
	pairs := *mergePairs
	for _, c := range []struct{ sites, addresses, services, maxConflicts int }{
		{30, 51, 1, pairs / 10},
		{1, 240, 5, pairs / 10},
		{1, 240, 50, pairs / 10},
		{1, 240, 2, pairs},
	} {
		var documents strings.Builder
		for i := range c.sites {
			fmt.Fprintf(&documents, `clusters: s%[1]d: {}, gateways: g%[1]d: {cluster: "s%[1]d", address: "10.%[1]d.0.2"}
pools: p%[1]d: {cluster: "s%[1]d", addresses: "192.168.1.%d..192.168.1.250"}`+"\n", i, 251-c.addresses)
		}
		add := func(lock, name string) string {
			fleet := fleettest.Topology(t, documents.String()+fmt.Sprintf(`services: %s: poolSelector: "name"`, name))
			outcome, found := alloc.Update(fleet, parse(t, lock), alloc.Options{Now: start})
			if outcome == nil {
				t.Fatal(found)
			}
			return string(outcome.Lock.Bytes())
		}
		for i := range c.services - 1 {
			fmt.Fprintf(&documents, "services: old%d: poolSelector: \"name\"\n", i)
		}
		ancestor := add("", "checkout")
		documents.WriteString("services: checkout: poolSelector: \"name\"\n")

		dir, conflicts := t.TempDir(), 0
		var branches []string
		for tried := 0; tried < pairs; {
			ours := add(ancestor, fmt.Sprint("new", len(branches)))
			for _, theirs := range branches[:min(len(branches), pairs-tried)] {
				tried++
				if merged, isClean := mergeFiles(t, dir, ours, ancestor, theirs); !isClean {
					conflicts++
				} else if twice := parse(t, merged).Contested(nil); len(twice) > 0 {
					t.Fatalf("git hid a duplicate: %s", twice[0].Message)
				}
			}
			branches = append(branches, ours)
		}
		t.Logf("%d sites, %d addresses, %d services: %d conflicts in %d", c.sites, c.addresses, c.services, conflicts, pairs)
		if conflicts > c.maxConflicts {
			t.Errorf("want at most %d", c.maxConflicts)
		}
	}
}

func mergeFiles(t *testing.T, dir string, versions ...string) (merged string, isClean bool) {
	t.Helper()
	command := exec.Command("git", "merge-file", "--stdout")
	for i, version := range versions {
		path := filepath.Join(dir, fmt.Sprint(i))
		if err := os.WriteFile(path, []byte(version), 0o600); err != nil {
			t.Fatal(err)
		}
		command.Args = append(command.Args, path)
	}
	output, err := command.Output()
	if len(output) == 0 {
		t.Fatalf("git merge-file: %v", err)
	}
	return string(output), err == nil
}
