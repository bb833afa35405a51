package gitsync

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// Upstream returns the URL of what a local clone's current branch tracks, with the same subdirectory.
// Where it tracks nothing, that is its namesake at "origin", and with no current branch, origin's HEAD.
func (r *Repository) Upstream() (string, error) {
	v := &localView{}
	if err := v.locate(r.location.path); err != nil {
		return "", err
	}
	text, err := readIfPresent(v.commonDir, "config")
	settings := config.New()
	if err = cmp.Or(err, config.NewDecoder(strings.NewReader(text)).Decode(settings)); err != nil {
		return "", errors.New("cannot read the clone's git configuration: give --source the repository's URL")
	}
	branch := settings.Section("branch").Subsection(strings.TrimPrefix(v.head(), branchPrefix))
	address := settings.Section("remote").Subsection(cmp.Or(branch.Option("remote"), "origin")).Option("url")
	switch {
	case address == "":
		return "", errors.New(`the clone has no remote "origin": give --source the repository's URL`)
	case filepath.IsAbs(address) || !strings.Contains(address, ":"):
		address = FileURL(relativeTo(r.location.path, address))
	}
	address += "#" + cmp.Or(branch.Option("merge"), v.head()) + ":" + r.location.subdirectory
	return strings.TrimSuffix(strings.TrimSuffix(address, ":."), "#"), nil
}

// FileURL returns the URL of an absolute path.
func FileURL(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}
