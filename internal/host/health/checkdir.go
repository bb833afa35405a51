package health

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// FindProgram returns the real paths of the check directory and of a program in
// it. The name comes from git, and is not trusted; the directory's content is.
func FindProgram(checkDir, name string) (dir, program string, err error) {
	if checkDir == "" {
		return "", "", errors.New("exec checks are off on this host; start the agent with --check-dir")
	}
	if slices.Contains(strings.Split(filepath.ToSlash(name), "/"), "..") {
		return "", "", fmt.Errorf(`program %q has ".." in its path; name a file in the check directory`, name)
	}
	if checkDir, err = filepath.Abs(checkDir); err == nil {
		dir, err = filepath.EvalSymlinks(checkDir)
	}
	if err != nil {
		return "", "", fmt.Errorf("find the check directory: %w", err)
	}
	program = name
	if !filepath.IsAbs(name) {
		program = filepath.Join(dir, name)
	}
	// Judging the name first keeps errors from telling which files exist elsewhere.
	if !inside(dir, program) && !inside(checkDir, program) {
		return "", "", fmt.Errorf("program %q is outside the check directory %s", name, checkDir)
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return "", "", fmt.Errorf("find program %q: %w", name, err)
	}
	if !inside(dir, program) {
		return "", "", fmt.Errorf("program %q links out of the check directory %s; put a copy or a wrapper there", name, checkDir)
	}
	return dir, program, nil
}

func inside(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
