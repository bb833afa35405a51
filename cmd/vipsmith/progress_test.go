package main

import (
	"strings"
	"testing"
	"time"
)

func TestProgressShowsOnlyForLongWorkAndLeavesNothing(t *testing.T) {
	var out strings.Builder
	now := time.Now()
	p := newProgress()
	p.out, p.now = &out, func() time.Time { return now }
	p.show("work", 1, 4)
	now = now.Add(time.Minute)
	p.show("work", 2, 4)
	p.show("work", 3, 4)
	p.show("work", 4, 4)
	p.show("work", 4, 4)
	if want := "\r\x1b[Kwork: 2 of 4\r\x1b[K"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
