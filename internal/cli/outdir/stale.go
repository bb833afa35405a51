package outdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	clustersDir, configMapFile    = "clusters", "cluster-gateway-config.yaml"
	poolsDir, vridPlanFile        = "pools", "vrid-plan.json"
	poolServicesFile              = "poolservices.yaml"
	hostsDir, planFile, rulesFile = "hosts", "plan.json", "ipvs.rules"

	stagingPrefix = ".vipsmith-staging-"
)

func configMapHeader(cluster string) []byte {
	return fmt.Appendf(nil, "# Rendered by vipsmith for cluster %s. Do not edit.\n", cluster)
}

func poolServicesHeader(pool string) []byte {
	return fmt.Appendf(nil, "# Rendered by vipsmith for pool %s. Do not edit.\n", pool)
}

// A kind of subdirectory is ours if its first file says that it was rendered
// for that very name. So no list of files can get lost, and a copy is safe.
type kind struct {
	dir      string
	files    []string
	isOursAs func(name string, first []byte) bool
}

var kinds = []kind{
	{clustersDir, []string{configMapFile}, startsWith(configMapHeader)},
	{poolsDir, []string{poolServicesFile}, startsWith(poolServicesHeader)},
	{poolsDir, []string{vridPlanFile}, isPlanOf("pool")},
	{hostsDir, []string{planFile, rulesFile}, isPlanOf("host")},
}

func startsWith(header func(string) []byte) func(string, []byte) bool {
	return func(name string, content []byte) bool { return bytes.HasPrefix(content, bytes.TrimSpace(header(name))) }
}

func isPlanOf(field string) func(string, []byte) bool {
	return func(name string, content []byte) bool {
		var plan map[string]any
		return json.Unmarshal(content, &plan) == nil && plan[field] == name && plan["version"] != nil && plan["routers"] != nil
	}
}

func removeStale(root string, current map[string]bool) (removed int, err error) {
	for _, k := range kinds {
		entries, _ := os.ReadDir(filepath.Join(root, k.dir))
		for _, entry := range entries {
			dir := filepath.Join(k.dir, entry.Name())
			if !entry.IsDir() || current[filepath.Join(dir, k.files[0])] {
				continue
			}
			if first, _ := os.ReadFile(filepath.Join(root, dir, k.files[0])); !k.isOursAs(entry.Name(), first) {
				continue
			}
			// The first file goes last, as it vouches for the others.
			for _, file := range slices.Backward(k.files) {
				if err := os.Remove(filepath.Join(root, dir, file)); err == nil {
					removed++
				} else if !errors.Is(err, fs.ErrNotExist) {
					return removed, err
				}
			}
			removeIfEmpty(filepath.Join(root, dir))
			removeIfEmpty(filepath.Join(root, k.dir))
		}
	}
	return removed, nil
}

// removeIfEmpty spares a symbolic link to a directory, which someone else made.
func removeIfEmpty(dir string) {
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		_ = os.Remove(dir)
	}
}

// sweepStaging removes what a killed run left behind.
func sweepStaging(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), stagingPrefix) {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
