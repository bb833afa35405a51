package source

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const (
	clusterfPrefix = "clusterf:"
	ignoreRoutes   = "routes=ignore"
)

func parseClusterf(spec string) (source, error) {
	path, option, hasOption := strings.Cut(strings.TrimPrefix(spec, clusterfPrefix), "?")
	switch {
	case path == "" || strings.Contains(path, "://"):
		return nil, fmt.Errorf("%s needs a local directory, as in %s/etc/clusterf", clusterfPrefix, clusterfPrefix)
	case hasOption && option != ignoreRoutes:
		return nil, fmt.Errorf("%s%s has no option %q: the only one is ?%s", clusterfPrefix, path, option, ignoreRoutes)
	}
	return &directory{path: path, clusterf: &Clusterf{Dir: path, IgnoreRoutes: hasOption}}, nil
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

func holdsCUE(s source) bool {
	d, isDirectory := s.(*directory)
	return !isDirectory || d.clusterf == nil
}
