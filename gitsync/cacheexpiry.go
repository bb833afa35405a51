package gitsync

import (
	"os"
	"path/filepath"
	"regexp"
	"time"
)

// A URL that pins a tag changes with each release, and leaves its cache behind.
// Failures here are ignored: they cost only disk space, or a download.
const (
	cacheLifetime = 7 * 24 * time.Hour
	markInterval  = time.Hour // so that a poll with no change rarely writes
)

var cacheName = regexp.MustCompile(`^[0-9a-f]{24}$`)

func markUsed(directory string) {
	if unusedFor(directory) > markInterval {
		_ = os.Chtimes(directory, time.Time{}, time.Now())
	}
}

func removeUnusedCaches(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		directory := filepath.Join(parent, entry.Name())
		isCache := cacheName.MatchString(entry.Name()) && isDirectory(filepath.Join(directory, "pack"))
		if isCache && unusedFor(directory) > cacheLifetime {
			_ = os.RemoveAll(directory)
		}
	}
}

func unusedFor(directory string) time.Duration {
	info, err := os.Stat(directory)
	if err != nil {
		return 0
	}
	return time.Since(info.ModTime())
}
