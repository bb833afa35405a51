package source

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const (
	clusterfPrefix = "clusterf:"
	ignoreRoutes   = "routes=ignore"
)

// clusterfTree is a directory of clusterf's JSON files.
type clusterfTree struct {
	directory
	ignoreRoutes bool
}

func parseClusterf(spec string) (source, error) {
	path, option, hasOption := strings.Cut(strings.TrimPrefix(spec, clusterfPrefix), "?")
	switch {
	case path == "" || strings.Contains(path, "://"):
		return nil, fmt.Errorf("%s needs a local directory, as in %s/etc/clusterf", clusterfPrefix, clusterfPrefix)
	case hasOption && option != ignoreRoutes:
		return nil, fmt.Errorf("%s%s has no option %q: the only one is ?%s", clusterfPrefix, path, option, ignoreRoutes)
	}
	return &clusterfTree{directory{path: path}, hasOption}, nil
}

// FromClusterfURL turns a value of clusterf's own --config-source into a spec.
func FromClusterfURL(text string) (string, error) {
	path, isFile := strings.CutPrefix(text, "file://")
	if !isFile {
		return "", errors.New("only file://DIR is supported: copy an etcd tree into a directory")
	}
	if host, _, _ := strings.Cut(path, "/"); strings.Contains(host, "@") {
		return "", errors.New("file://DIR takes no user or password")
	}
	path, err := url.PathUnescape(path)
	if err != nil {
		return "", errors.New(`write a "%" in file://DIR as %25`)
	}
	return clusterfPrefix + path, nil
}

func (c *clusterfTree) String() string { return clusterfPrefix + c.path }

func (c *clusterfTree) fetch(ctx context.Context) (Snapshot, error) {
	return c.marked(c.directory.fetch(ctx))
}

func (c *clusterfTree) base(ctx context.Context, revision string) (Snapshot, error) {
	return c.marked(c.directory.base(ctx, revision))
}

func (c *clusterfTree) marked(snapshot Snapshot, err error) (Snapshot, error) {
	snapshot.Name, snapshot.Dir, snapshot.Clusterf = c.String(), "", &Clusterf{Dir: c.path, IgnoreRoutes: c.ignoreRoutes}
	return snapshot, err
}

func holdsCUE(s source) bool {
	_, isClusterf := s.(*clusterfTree)
	return !isClusterf
}
