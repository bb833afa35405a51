package gitsync

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

const withTrailer = "Remove a site\n\nAllow-Removal: yes"

func wantTrailer(t *testing.T, repository *Repository, since string, want bool) {
	t.Helper()
	if got, err := fetch(t, repository).TrailersSince(since, "Allow-Removal"); err != nil || slices.Contains(got, "yes") != want {
		t.Errorf("got %q, %v; want %t", got, err, want)
	}
}

func TestTrailerSyntax(t *testing.T) {
	for message, want := range map[string]bool{
		withTrailer + "\n": true,
		"Subject\r\n\r\nBody\r\n\r\nallow-removal:YES \r\nRefs: 1\r\n": true,
		"Allow-Removal: yes":                      false,
		"Subject\nAllow-Removal: yes":             false,
		"Subject\n\nAllow-Removal: no":            false,
		"Subject\n\nAllow-Removal: yes, later":    false,
		"Subject\n\n    Allow-Removal: yes":       false,
		"Subject\n\nAllow-Removal: yes\n\nA body": false,
	} {
		if got := slices.Contains(trailersOf(message, "Allow-Removal"), "yes"); got != want {
			t.Errorf("%q: got %t", message, got)
		}
	}
}

func TestTrailerCountsOnlyAfterTheGivenCommit(t *testing.T) {
	forEach(t, map[string]startServer{"http": overHTTP, "file": inPlace}, func(t *testing.T, f *fixture) {
		repository := f.open("")
		allowing := f.Commit(withTrailer)
		wantTrailer(t, repository, f.first, true)
		wantTrailer(t, repository, allowing, false)
		wantTrailer(t, repository, "", false)
		wantTrailer(t, repository, strings.Repeat("1", 40), false)

		later := f.Commit("later")
		wantTrailer(t, repository, f.first, true)
		wantTrailer(t, repository, allowing, false)

		t.Log("a merge brings in an old trailer, and then a new one")
		for _, message := range []string{"side", withTrailer} {
			f.Reset(allowing)
			side := f.Commit(message)
			f.Reset(later)
			f.Git("merge", "--no-ff", "--message=merge", side)
			wantTrailer(t, repository, later, message == withTrailer)
		}

		t.Log("a rewind to an old trailer, a rebased copy of it, and a new one on top")
		f.Reset(allowing)
		wantTrailer(t, repository, later, false)
		f.Amend(withTrailer)
		f.Commit("later, rebased")
		wantTrailer(t, repository, later, false)
		f.Commit(withTrailer)
		wantTrailer(t, repository, later, true)
	})
}

func TestContains(t *testing.T) {
	t.Parallel()
	f := newFixture(t, inPlace)
	dropped := f.Commit("dropped")
	tip := f.Amend("A \x1b[1msubject\n\nA body")
	snapshot := fetch(t, f.open(""))
	if snapshot.Subject != "A [1msubject" {
		t.Errorf("the subject is %q", snapshot.Subject)
	}
	for commit, want := range map[string]bool{tip: true, strings.ToUpper(f.first[:7]): true, dropped: false} {
		if got, err := snapshot.Contains(commit); err != nil || got != want {
			t.Errorf("%s: got %t, %v", commit, got, err)
		}
	}
	_, err := snapshot.Contains("main")
	wantPermanent(t, err, "is not a commit")
}

func TestPrecedesFollowsAnotherCommitsHistory(t *testing.T) {
	forEach(t, map[string]startServer{"http": overHTTP, "file": inPlace}, func(t *testing.T, f *fixture) {
		second, third := f.Commit("second"), f.Commit("third")
		snapshot := fetch(t, f.open(""))
		for commit, want := range map[string]bool{f.first[:7]: true, second: true, third: false} {
			if got, err := snapshot.Precedes(commit, second); err != nil || got != want {
				t.Errorf("%s: got %t, %v; want %t", commit, got, err, want)
			}
		}
		for _, later := range []string{"", second[:7], strings.Repeat("1", 40)} {
			if _, err := snapshot.Precedes(f.first, later); err == nil || errors.Is(err, ErrUnavailable) {
				t.Errorf("%q: got %v", later, err)
			}
		}
	})
}
