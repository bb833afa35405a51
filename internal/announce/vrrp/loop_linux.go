package vrrp

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"

	"golang.org/x/sys/unix"
)

// maxBurst is how many packets one socket may deliver before timers get a turn.
const maxBurst = 2048

var errNoSocket = errors.New("the interface has no socket")

// loop runs the machine. It waits in one place, for all its sockets, so it has
// always read the adverts that have arrived before it judges a master silent.
// Nothing else that it calls can block.
type loop struct {
	machine machine
	sockets map[channel]*socket
	// deletedLinks holds the indexes of the interfaces that have been deleted since the last survey.
	deletedLinks map[int]bool
	// frames sends the adverts that come from a virtual MAC address.
	frames announcer
	// handover gets the outcome of the handover in progress.
	handover chan<- error

	log                                  *slog.Logger
	claimsChanged, linksChanged, changed signal
	// bell is an eventfd that is rung for commands. linkEvents is a netlink socket.
	bell, linkEvents int

	mutex    sync.Mutex
	commands []command
	closed   bool
	done     chan struct{}
}

type command struct {
	run  func(now time.Time)
	done chan struct{}
}

// do runs f on the loop, and returns once its effects are out. It reports false
// if the loop has ended.
func (l *loop) do(f func(now time.Time)) bool {
	done := make(chan struct{})
	l.mutex.Lock()
	closed := l.closed
	if !closed {
		l.commands = append(l.commands, command{f, done})
		l.ring()
	}
	l.mutex.Unlock()
	if !closed {
		<-done
	}
	return !closed
}

func (l *loop) ring() {
	_, _ = unix.Write(l.bell, binary.NativeEndian.AppendUint64(nil, 1)) // it fails only if it is ringing already
}

func (l *loop) close() {
	l.mutex.Lock()
	l.closed = true
	l.ring()
	l.mutex.Unlock()
	<-l.done
}

func (l *loop) run() {
	defer close(l.done)
	raisePriority()
	buffer := make([]byte, 1<<16)
	for closed := false; !closed; {
		l.wait()
		var commands []command
		l.mutex.Lock()
		commands, closed, l.commands = l.commands, l.closed, nil
		l.mutex.Unlock()

		now := time.Now()
		l.receive(buffer)
		l.advance(now)
		for _, c := range commands {
			c.run(now)
			l.advance(now)
			close(c.done)
		}
	}
}

func (l *loop) wait() {
	watched := []unix.PollFd{{Fd: int32(l.bell), Events: unix.POLLIN}, {Fd: int32(l.linkEvents), Events: unix.POLLIN}}
	for _, s := range l.sockets {
		watched = append(watched, unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN})
	}
	var timeout *unix.Timespec
	if at := l.machine.wakeAt; !at.IsZero() {
		timeout = new(unix.NsecToTimespec(max(0, time.Until(at)).Nanoseconds()))
	}
	_, _ = unix.Ppoll(watched, timeout, nil) // waking early is harmless
	if watched[0].Revents != 0 {
		discardInput(l.bell)
	}
	if watched[1].Revents != 0 {
		l.readLinkEvents()
		l.linksChanged.raise()
	}
}

// everyLink stands for all, when events were lost.
const everyLink = -1

func (l *loop) readLinkEvents() {
	var event [unix.SizeofNlMsghdr + unix.SizeofIfInfomsg]byte
	for range maxBurst {
		_, err := unix.Read(l.linkEvents, event[:])
		index := int(binary.NativeEndian.Uint32(event[unix.SizeofNlMsghdr+4:]))
		switch {
		case errors.Is(err, unix.ENOBUFS):
			index = everyLink
		case err != nil:
			return
		// A bridge reports the loss of a port in the same way, but in its own family.
		case binary.NativeEndian.Uint16(event[4:]) != unix.RTM_DELLINK || event[unix.SizeofNlMsghdr] != unix.AF_UNSPEC:
			continue
		}
		if l.deletedLinks == nil {
			l.deletedLinks = map[int]bool{}
		}
		l.deletedLinks[index] = true
	}
}

func (l *loop) receive(buffer []byte) {
	for on, s := range l.sockets {
		for range maxBurst {
			p, ok := s.receive(buffer)
			if !ok {
				break
			}
			// A peer's unicast advert comes through both kinds of socket.
			if addressee := l.machine.addressee(on.family, p); addressee == nil && on.link != "" {
				l.machine.hear(time.Now(), on, p)
			} else if addressee != nil && on.link == "" {
				l.machine.hear(time.Now(), addressee.id.channel, p)
			}
		}
	}
}

func (l *loop) advance(now time.Time) {
	done := l.machine.advance(now)
	for _, out := range done.adverts {
		out.router.noteSent(now, l.send(out))
	}
	if done.claimsChanged {
		l.claimsChanged.raise()
	}
	for _, t := range done.transitions {
		level := slog.LevelInfo
		if t.to == model.Fault {
			level = slog.LevelWarn
		}
		l.logFor(t.id).Log(context.Background(), level, "vrrp role changed", "from", t.from, "to", t.to, "reason", t.reason)
		l.changed.raise()
	}
	if done.handoverEnded {
		l.handover <- done.handoverError
	}
}

// send fails only if the advert left for none of its destinations.
func (l *loop) send(out outgoing) error {
	r := out.router
	s := l.sockets[r.id.channel]
	if r.isRouted {
		s = l.sockets[anyLink(r.Family)]
	}
	if s == nil {
		return errNoSocket
	}
	var failure error
	sent := false
	for _, p := range out.packets {
		var err error
		if r.Virtual != "" && p.destination.IsMulticast() {
			err = l.frames.sendFrom(r.MAC(), s.index, p)
		} else {
			err = s.send(p)
		}
		if err != nil {
			failure = err
		} else {
			sent = true
		}
	}
	if sent {
		return nil
	}
	return failure
}

func (l *loop) logFor(router routerID) *slog.Logger {
	return l.log.With("vrid", router.vrid, "family", router.family, "interface", router.link)
}
