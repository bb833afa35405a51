package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/term"
)

// progress keeps one line of a terminal up to date, once the work turns out to be long.
type progress struct {
	out io.Writer
	// next is when the line may be drawn again.
	next  time.Time
	drawn bool
}

// newProgress shows nothing unless standard error is a terminal.
func newProgress() *progress {
	p := &progress{out: io.Discard, next: time.Now().Add(500 * time.Millisecond)}
	if term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" {
		p.out = os.Stderr
	}
	return p
}

// show clears the line when the step is done, so that other output can follow.
func (p *progress) show(step string, done, total int) {
	if done == total && p.drawn {
		fmt.Fprint(p.out, "\r\x1b[K")
		p.drawn = false
	} else if now := time.Now(); done < total && now.After(p.next) {
		fmt.Fprintf(p.out, "\r\x1b[K%s: %d of %d", step, done, total)
		p.next, p.drawn = now.Add(100*time.Millisecond), true
	}
}
