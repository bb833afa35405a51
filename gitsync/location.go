package gitsync

import (
	"errors"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// A location is a parsed URL. Errors about one never quote it: in a malformed
// URL, any part may be a password.
type location struct {
	scheme       string
	user         *url.Userinfo
	host, port   string
	path         string
	ref          string // empty for HEAD
	subdirectory string // "." for the root
	address      string // the URL without credentials or fragment
	fragment     string // as given, with its "#"
}

var (
	scpLike      = regexp.MustCompile(`^([^/\\@:]+)@(\[[^\]/]+\]|[^/\\@:\[\]]+):(.+)$`)
	errMalformed = errors.New("malformed git URL: write https://HOST/PATH, ssh://USER@HOST/PATH, USER@HOST:PATH or file:///PATH, " +
		"and percent-encode any special character in a user name or password")
)

func (l location) String() string { return l.address + l.fragment }

func parseLocation(text string) (location, error) {
	address, fragment, _ := strings.Cut(text, "#")
	parse := parseSCP
	if strings.Contains(address, "://") {
		parse = parseURL
	}
	l, err := parse(address)
	if err != nil {
		return location{}, err
	}
	l.fragment = text[len(address):]
	l.ref, l.subdirectory, err = parseFragment(fragment)
	return l, err
}

func parseSCP(address string) (location, error) {
	parts := scpLike.FindStringSubmatch(address)
	if parts == nil {
		return location{}, errMalformed
	}
	return location{scheme: "ssh", user: url.User(parts[1]), host: strings.Trim(parts[2], "[]"), path: parts[3], address: address}, nil
}

func parseURL(address string) (location, error) {
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" {
		return location{}, errMalformed
	}
	if u.RawQuery != "" || u.ForceQuery {
		return location{}, errors.New(`a git URL has no "?" part: name a ref and a subdirectory with #REF:SUBDIR`)
	}
	l := location{scheme: u.Scheme, user: u.User, host: u.Hostname(), port: u.Port(), path: u.Path, address: address}
	switch u.Scheme {
	case "file":
		return l.asFile()
	case "ssh":
		if _, has := u.User.Password(); has {
			return location{}, errors.New("an ssh:// URL takes no password: give a key file instead")
		}
		if strings.HasPrefix(l.path, "/~") {
			l.path = l.path[1:]
		}
	case "http", "https":
		// A lone user name is often a token, so it is hidden too.
		u.User = nil
		l.address = u.String()
	default:
		return location{}, errors.New("unsupported kind of git URL: use https://, http://, ssh://, file:// or USER@HOST:PATH")
	}
	// An unescaped "#" or "/" in a password ends the host early, and leaves no
	// path, or one that holds the "@".
	if l.host == "" || l.path == "" || strings.Contains(u.EscapedPath(), "@") {
		return location{}, errMalformed
	}
	return l, nil
}

func (l location) asFile() (location, error) {
	if l.user != nil || l.path == "" || (l.host != "" && l.host != "localhost") {
		return location{}, errors.New("a file:// URL takes an absolute path, as in file:///srv/topology.git")
	}
	if filepath.VolumeName(l.path[1:]) != "" {
		l.path = l.path[1:]
	}
	l.path = filepath.FromSlash(l.path)
	return l, nil
}

func parseFragment(fragment string) (ref, subdirectory string, err error) {
	ref, subdirectory, _ = strings.Cut(fragment, ":")
	if ref == "HEAD" {
		ref = ""
	}
	if ref != "" && !validRefName("refs/heads/"+ref) {
		return "", "", errors.New(`malformed ref in a git URL: after "#", write a branch, a tag or a commit`)
	}
	subdirectory = path.Clean(strings.TrimLeft(subdirectory, "/"))
	if !fs.ValidPath(subdirectory) {
		return "", "", errors.New("the subdirectory in a git URL leaves the repository: write it from the repository's root")
	}
	return ref, subdirectory, nil
}

func validRefName(name string) bool {
	return plumbing.ReferenceName(name).Validate() == nil
}
