package vrrp

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/vipsmith/vipsmith/internal/text/textfile"
)

// CheckPassword says why a router could not use a password file.
func CheckPassword(dir, path string) error {
	_, err := readPassword(dir, path)
	return err
}

// readPassword takes a file's lines that are not blank. Like keepalived, it uses 8 bytes of each.
// Those cross the network in the clear, and the path comes from git, so it must
// lie in a directory whose content the host's owner chose, links included.
func readPassword(dir, path string) ([]authentication, error) {
	path = filepath.Clean(path)
	absolute, _ := filepath.Abs(dir)
	if inside, err := filepath.Rel(absolute, path); dir == "" || err != nil || !filepath.IsLocal(inside) {
		return nil, fmt.Errorf("the password file %s is outside %s: move it there, or give the agent another --password-dir", path, dir)
	}
	lines, err := readLines(path)
	if err != nil {
		return nil, fmt.Errorf("the password file is unusable: %w", err)
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("the password file %s is empty: put the password in it", path)
	}
	auths := make([]authentication, len(lines))
	for i, line := range lines {
		auths[i].kind = authPassword
		copy(auths[i].password[:], line)
	}
	return auths, nil
}

func readLines(path string) ([]string, error) {
	// Opening a pipe must not hold up the other routers.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fmt.Errorf("%s is not a regular file", path))
	}
	content, err := io.ReadAll(io.LimitReader(file, 4096))
	return slices.DeleteFunc(textfile.Lines(content), func(line string) bool { return line == "" }), err
}
