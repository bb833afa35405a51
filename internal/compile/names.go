package compile

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vipsmith/vipsmith/internal/text/spell"
	"github.com/vipsmith/vipsmith/topology"
)

// checkDirectoryNames finds documents in a misspelt directory. It comes after the imports are read.
func (t *tree) checkDirectoryNames(found *topology.Diagnostics) {
	for _, name := range t.list(".").subdirectories {
		// The first letter tells "host" from "tests".
		meant, near := spell.Nearest(name, []string{layersDir, hostsDir, policyDir})
		if numberedLayer.MatchString(name) {
			meant = path.Join(layersDir, name)
		} else if !near || meant == name || !strings.EqualFold(meant[:1], name[:1]) {
			continue
		}
		isImported := slices.ContainsFunc(slices.Collect(maps.Keys(t.listings)), func(dir string) bool { return strings.HasPrefix(dir+"/", name+"/") })
		if !isImported && t.holdsDocuments(name) {
			found.Mistakef(topology.StartOf(name), "vipsmith does not read directory %q", name).Fix("did you mean %s? Move its documents there, or give it another name", meant)
		}
	}
}

func (t *tree) holdsDocuments(dir string) (holds bool) {
	_ = fs.WalkDir(t.files, dir, func(name string, _ fs.DirEntry, _ error) error {
		if holds = path.Ext(name) == ".cue"; holds || !t.budget.spend(name, 0, 1) {
			return fs.SkipAll
		}
		return nil
	})
	return holds
}

var numberedLayer = regexp.MustCompile(`^\d{1,3}[-_]`)

var leadingNumber = regexp.MustCompile(`^(\D*)(\d{1,18})(.*)`)

// checkLayerOrder finds layers whose numbers promise another order than their names have.
func (t *tree) checkLayerOrder(found *topology.Diagnostics) {
	earlier := map[string][]string{}
	for _, name := range t.list(layersDir).subdirectories {
		this := leadingNumber.FindStringSubmatch(name)
		if this == nil {
			continue
		}
		if last := earlier[this[1]]; last != nil && numberOf(last) > numberOf(this) {
			found.Mistakef(topology.StartOf(path.Join(layersDir, name)), "layer %q overrides layer %q, because layers are in the order of their names as text", name, last[0]).
				Fix(`give all numbers as many digits, as in %q, and see what that changes with "vipsmith plan"`, fmt.Sprintf("%s%0*d%s", this[1], len(last[2]), numberOf(this), this[3]))
		} else {
			earlier[this[1]] = this
		}
	}
}

func numberOf(match []string) uint64 {
	number, _ := strconv.ParseUint(match[2], 10, 64) // the pattern allows no other
	return number
}
