package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressShowsOnlyForLongWorkAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := newProgress()
		p.out = &out
		p.show("work", 1, 4)
		time.Sleep(time.Minute)
		p.show("work", 2, 4)
		p.show("work", 3, 4)
		p.show("work", 4, 4)
		p.show("work", 4, 4)
		if want := "\r\x1b[Kwork: 2 of 4\r\x1b[K"; out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}
