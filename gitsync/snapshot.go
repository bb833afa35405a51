package gitsync

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// A Snapshot is one commit. It is safe for concurrent use.
//
// Files are read on demand and checked against their hashes, so a read gives
// the commit's content or fails. It fails with [ErrUnavailable] if the cache is
// damaged, or if a later Fetch dropped a commit that the ref no longer reaches.
type Snapshot struct {
	// FS holds the URL's subdirectory. Stat does not read a file's content.
	// Symbolic links are followed as by [os.Root]: only while they stay inside.
	// A submodule is listed as a directory, and cannot be opened.
	FS fs.FS
	// Commit is the full hash.
	Commit string
	// Subject is the first line of the message, up to 200 characters.
	Subject string
	// Committed is the date that the committer gave it.
	Committed time.Time
	// Branch is the one that the URL follows, and empty for a tag or a commit. FetchAt leaves it empty.
	Branch string
	// Rewritten means that the URL's ref was force-pushed or rewound since the
	// previous successful Fetch.
	Rewritten bool

	hash    plumbing.Hash
	history history
	keys    *keyring
}

func newSnapshot(history history, hash plumbing.Hash, subdirectory string, keys *keyring) (*Snapshot, error) {
	commit, err := history.commit(hash)
	if err != nil {
		return nil, err
	}
	if err := keys.verify(commit); err != nil {
		return nil, &UntrustedError{Commit: hash.String(), reason: err}
	}
	files, err := newTreeFS(history.objects, commit.TreeHash).subtree(subdirectory)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotDirectory) {
		return nil, errorOf(ErrNoSubdirectory, "commit %s has no directory %q: restore it, or name its new place", hash, subdirectory)
	} else if err != nil {
		return nil, fmt.Errorf("directory %q of commit %s: %w", subdirectory, hash, err)
	}
	subject, _, _ := strings.Cut(strings.TrimSpace(commit.Message), "\n")
	return &Snapshot{FS: files, Commit: hash.String(), Subject: printable(fmt.Sprintf("%.200s", subject)), Committed: commit.Committer.When.UTC(), hash: hash, history: history, keys: keys}, nil
}

// Contains reports whether a commit, whole or abbreviated to four or more
// digits, is this one or an ancestor of it.
func (s *Snapshot) Contains(commit string) (bool, error) {
	return s.reaches(s.hash, commit)
}

// Precedes is Contains for another commit of the repository, named by its full
// hash. It fails if that one is not at hand, as it may be after a force-push.
func (s *Snapshot) Precedes(commit, later string) (bool, error) {
	if !plumbing.IsHash(later) {
		return false, fmt.Errorf("%q is not a commit's full hash", later)
	}
	// Reading an object that is absent would count as damage to the cache.
	tip, err := s.history.commitWithPrefix(strings.ToLower(later))
	if err != nil || tip.IsZero() {
		return false, cmp.Or(err, fmt.Errorf("commit %s is not at hand", later))
	}
	return s.reaches(tip, commit)
}

func (s *Snapshot) reaches(tip plumbing.Hash, commit string) (bool, error) {
	if !commitPrefix.MatchString(commit) {
		return false, fmt.Errorf("%q is not a commit: give 4 to 40 hexadecimal digits", commit)
	}
	prefix := strings.ToLower(commit)
	return s.history.search(tip, map[plumbing.Hash]bool{}, func(c *object.Commit) bool {
		return strings.HasPrefix(c.Hash.String(), prefix)
	})
}

// TrailersSince lists, in lower case, the values of the lines "key: value" in the last
// paragraphs of the messages in since..Commit. With trusted keys, only commits that they signed count.
//
// Since is a full hash. If it is not an ancestor, only this commit counts, for
// a rebase copies old trailers; and none does if since is no longer at hand, for
// then a new commit cannot be told from a rewind to an old one.
func (s *Snapshot) TrailersSince(since, key string) (values []string, _ error) {
	if !plumbing.IsHash(since) {
		return nil, nil
	}
	start, err := s.history.commitWithPrefix(strings.ToLower(since))
	if err != nil || start.IsZero() {
		return nil, err
	}
	ancestor, err := s.Contains(since)
	if err != nil {
		return nil, err
	}
	old := map[plumbing.Hash]bool{}
	var cutOff time.Time
	_, err = s.history.search(start, old, func(c *object.Commit) bool {
		if s.history.shallow[c.Hash] && c.Committer.When.After(cutOff) {
			cutOff = c.Committer.When
		}
		return false
	})
	if err != nil || (!ancestor && !cutOff.IsZero() && !s.Committed.After(cutOff)) {
		return nil, err
	}
	_, err = s.history.search(s.hash, old, func(c *object.Commit) bool {
		// In a shallow history, a merge may reach old commits that since does not.
		// Those were made before the point at which it is cut off.
		certainlyNew := c.Hash == s.hash || (ancestor && c.Committer.When.After(cutOff))
		if found := trailersOf(c.Message, key); certainlyNew && found != nil && s.keys.verify(c) == nil {
			values = append(values, found...)
		}
		return false
	})
	return values, err
}

func trailersOf(message, key string) (values []string) {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i := len(lines) - 1; i > 0; i-- {
		if strings.TrimSpace(lines[i]) == "" {
			return values
		}
		if k, v, _ := strings.Cut(lines[i], ":"); strings.EqualFold(strings.TrimRight(k, " \t"), key) {
			values = append(values, strings.ToLower(strings.TrimSpace(v)))
		}
	}
	return nil // the only paragraph is the subject
}
