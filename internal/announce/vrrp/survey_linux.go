package vrrp

import (
	"cmp"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netns"
)

// surveyPeriod bounds the wait for a change of address or password. Links
// report their own changes at once.
const surveyPeriod = time.Second

// surveyor gives the loop its routers as they stand on this host, and their
// sockets. Everything about that which can block happens here.
type surveyor struct {
	desired atomic.Pointer[[]Router]

	passwordDir string
	target      netns.NsHandle
	reader      hostReader
	loop        *loop
	resolver    resolver
	host        host
	specs       []spec
	sockets     map[channel]*socket
}

func (v *surveyor) survey() error {
	desired := v.desired.Load()
	if desired == nil {
		return nil
	}
	v.closeDeafSockets()
	// A busy host can spoil every listing for a while, which must not hold up a commit.
	if h, err := v.reader.read(); err == nil {
		v.host = h
	} else if v.host == nil {
		return err
	}
	specs := v.resolver.resolve(*desired, v.host)
	addPasswords(specs, v.passwordDir)
	sockets := v.openSockets(specs)
	if reflect.DeepEqual(specs, v.specs) && maps.Equal(sockets, v.sockets) {
		return nil
	}
	// A router that is removed still needs its socket to resign.
	both := map[channel]*socket{}
	maps.Copy(both, v.sockets)
	maps.Copy(both, sockets)
	v.loop.do(func(now time.Time) {
		v.loop.sockets = both
		v.loop.machine.configure(now, specs)
	})
	v.loop.do(func(time.Time) { v.loop.sockets = sockets })
	v.loop.changed.raise()
	v.closeSocketsExcept(sockets)
	v.specs, v.sockets = specs, sockets
	return nil
}

func addPasswords(specs []spec, dir string) {
	type result struct {
		auths []authentication
		err   error
	}
	files := map[string]result{"": {}}
	for i := range specs {
		s := &specs[i]
		file, known := files[s.PasswordFile]
		if !known {
			file.auths, file.err = readPassword(dir, s.PasswordFile)
			files[s.PasswordFile] = file
		}
		if len(file.auths) > 0 {
			s.auth, s.otherAuths = file.auths[0], file.auths[1:]
		}
		if file.err != nil && s.obstacle == "" {
			s.obstacle = file.err.Error()
		}
	}
}

func (v *surveyor) openSockets(specs []spec) map[channel]*socket {
	sockets := map[channel]*socket{}
	for i := range specs {
		s := &specs[i]
		l := v.host[s.Interface]
		if l == nil || !l.up || !s.Source.IsValid() {
			continue
		}
		err := v.open(sockets, s.channel(), l.index)
		if err == nil && s.Unicast {
			err = v.open(sockets, anyLink(s.Family), 0)
		}
		if err != nil && s.obstacle == "" {
			s.obstacle = err.Error()
		}
	}
	return sockets
}

func (v *surveyor) open(sockets map[channel]*socket, on channel, index int) error {
	if open := cmp.Or(sockets[on], v.sockets[on]); open != nil && open.index == index {
		sockets[on] = open
		return nil
	}
	opened, err := openSocket(v.target, on, index)
	if err == nil {
		sockets[on] = opened
	}
	return err
}

// closeDeafSockets closes those whose interface was deleted. One of the same index may be there again, but has
// not joined the group. They go before any is opened, since closing one makes the new interface leave the group.
func (v *surveyor) closeDeafSockets() {
	kept := v.sockets
	v.loop.do(func(time.Time) {
		if deleted := v.loop.deletedLinks; len(deleted) > 0 {
			kept = maps.Clone(v.sockets)
			maps.DeleteFunc(kept, func(_ channel, s *socket) bool { return s.index != 0 && (deleted[s.index] || deleted[everyLink]) })
			v.loop.sockets, v.loop.deletedLinks = kept, nil
		}
	})
	v.closeSocketsExcept(kept)
	if len(kept) < len(v.sockets) {
		v.specs = nil
	}
	v.sockets = kept
}

func (v *surveyor) closeSocketsExcept(kept map[channel]*socket) {
	for on, s := range v.sockets {
		if kept[on] != s {
			s.close()
		}
	}
}
