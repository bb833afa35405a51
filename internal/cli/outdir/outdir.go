// Package outdir keeps a directory equal to a fleet's rendered files.
package outdir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"

	"github.com/vipsmith/vipsmith/internal/compile"
	"github.com/vipsmith/vipsmith/render"
)

// Summary counts the files of one Write.
type Summary struct {
	Written, Unchanged, Removed int
}

func files(fleet *compile.Fleet) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, cluster := range fleet.Topology.Clusters {
			configMap := render.Neighbors(cluster)
			if configMap != nil && !yield(filepath.Join(clustersDir, cluster.Name, configMapFile), append(configMapHeader(cluster.Name), configMap.YAML()...)) {
				return
			}
		}
		for _, pool := range fleet.Topology.Pools {
			if !yield(filepath.Join(poolsDir, pool.Name, vridPlanFile), fleet.VRIDPlan(pool).JSON()) {
				return
			}
			if tied := fleet.PoolServices[pool.Name]; len(tied) > 0 && !yield(filepath.Join(poolsDir, pool.Name, poolServicesFile), poolServicesYAML(pool.Name, tied)) {
				return
			}
		}
		for _, gateway := range fleet.Topology.Gateways {
			plan, dir := fleet.HostPlan(gateway.Name), filepath.Join(hostsDir, gateway.Name)
			if !yield(filepath.Join(dir, planFile), plan.JSON()) || !yield(filepath.Join(dir, rulesFile), plan.Table().IPVSAdm()) {
				return
			}
		}
	}
}

func poolServicesYAML(pool string, poolServices []render.PoolService) []byte {
	text := poolServicesHeader(pool)
	for _, poolService := range poolServices {
		text = append(append(text, "---\n"...), poolService.YAML()...)
	}
	return text
}

// Write renders a fleet into a directory. Nothing is replaced until every new
// file is written, and then each is replaced whole.
func Write(dir string, fleet *compile.Fleet) (Summary, error) {
	var summary Summary
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return summary, err
	}
	sweepStaging(dir)
	staging, err := os.MkdirTemp(dir, stagingPrefix)
	if err != nil {
		return summary, err
	}
	defer os.RemoveAll(staging)

	current := map[string]bool{}
	var changed []string
	for name, content := range files(fleet) {
		current[name] = true
		old, err := os.ReadFile(filepath.Join(dir, name))
		switch {
		case err == nil && bytes.Equal(old, content):
			summary.Unchanged++
			continue
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return summary, fmt.Errorf("%w: move it out of the way", err)
		}
		if err := os.WriteFile(filepath.Join(staging, strconv.Itoa(len(changed))), content, 0o666); err != nil {
			return summary, err
		}
		changed = append(changed, filepath.Join(dir, name))
	}
	for _, path := range changed {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return summary, err
		}
	}
	for i, path := range changed {
		if err := os.Rename(filepath.Join(staging, strconv.Itoa(i)), path); err != nil {
			return summary, err
		}
		summary.Written++
	}
	summary.Removed, err = removeStale(dir, current)
	return summary, err
}
