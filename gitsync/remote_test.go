package gitsync

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
)

func TestRecoversFromServerFaults(t *testing.T) {
	forEach(t, remotes, func(t *testing.T, f *fixture) {
		repository := f.open("")
		last, content := wantFetch(t, repository, f.first, "first"), "first"

		for _, fault := range []gittest.Fault{gittest.Unauthorized, gittest.Overloaded, gittest.TruncatedPack, gittest.Down} {
			commit := f.change(string(fault))
			f.server.SetFault(fault)
			switch err := fetchError(t, repository); fault {
			case gittest.Unauthorized:
				wantPermanent(t, err, "the server")
			case gittest.TruncatedPack:
				wantTransient(t, err, "cut short")
			default:
				wantTransient(t, err, "try again later")
			}
			wantFile(t, last.FS, "file", content)
			if partial := f.cached("pack/incoming-*"); len(partial) > 0 {
				t.Errorf("%s left %v", fault, partial)
			}

			f.server.SetFault(gittest.Healthy)
			content = string(fault)
			last = wantFetch(t, repository, commit, content)
		}
	})
}

func TestSilentServerEndsWithTheTimeout(t *testing.T) {
	forEach(t, remotes, func(t *testing.T, f *fixture) {
		repository := f.open("")
		repository.options.Timeout = 500 * time.Millisecond
		for _, fault := range []gittest.Fault{gittest.Hang, gittest.StalledPack} {
			f.server.SetFault(fault)
			wantTransient(t, fetchError(t, repository), "not done after 500ms")
		}
		f.server.SetFault(gittest.Healthy)
		repository.options.Timeout = 0
		wantFetch(t, repository, f.first, "first")
	})
}

func TestCancelingEndsAFetch(t *testing.T) {
	forEach(t, remotes, func(t *testing.T, f *fixture) {
		f.server.SetFault(gittest.Hang)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer cancel()
			for f.server.Connections() == 0 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}()
		if _, err := f.open("").Fetch(ctx); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNoChangeDownloadsNothingEvenAfterARestart(t *testing.T) {
	forEach(t, remotes, func(t *testing.T, f *fixture) {
		f.Tag("v1")
		for _, fragment := range []string{"", "#v1", "#" + f.first} {
			f.server.SetFault(gittest.Healthy)
			repository := f.open(fragment)
			fetch(t, repository)

			f.server.SetFault(gittest.TruncatedPack) // any download now fails
			before := f.server.Connections()
			wantFetch(t, repository, f.first, "first")
			wantFetch(t, f.open(fragment), f.first, "first")
			if made := f.server.Connections() - before; made != 2 {
				t.Errorf("two polls made %d connections", made)
			}
		}
	})
}
