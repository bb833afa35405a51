package vrrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/vipsmith/vipsmith/internal/dataplane/kernel"
	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// Speaker runs a host's virtual routers. It is safe for concurrent use.
//
// Adverts, the survey of interfaces and the VIPs each have a goroutine,
// and the first never waits for the others.
type Speaker struct {
	loop     *loop
	surveyor *surveyor
	keeper   *keeper
	// Each worker has a reader of its own.
	addresses, neighbors    hostReader
	surveys, rounds, rivals *worker
	held                    func([]model.Holding)

	handoverTurn chan struct{}
	cleanups     []func()
	close        func() error
}

// Start returns a speaker with no routers. It touches no address before Apply.
func Start(options Options) (*Speaker, error) {
	s := &Speaker{
		loop: &loop{
			machine:       machine{handedOver: options.HandedOver},
			claimsChanged: newSignal(), linksChanged: newSignal(), changed: newSignal(), done: make(chan struct{}),
		},
		keeper:       &keeper{now: time.Now, holdings: map[render.Address]*holding{}},
		handoverTurn: make(chan struct{}, 1), held: options.Held,
	}
	s.surveyor = &surveyor{loop: s.loop, target: netns.None(), passwordDir: options.PasswordDir}
	if err := s.open(options.Namespace); err != nil {
		s.cleanUp()
		return nil, fmt.Errorf("start VRRP: %w", err)
	}
	s.close = sync.OnceValue(s.stop)
	s.loop.log = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	go s.loop.run()
	s.surveys = startWorker(surveyPeriod, s.loop.linksChanged, s.surveyor.survey)
	s.rounds = startWorker(renewalPeriod, s.loop.claimsChanged, s.keepVIPs)
	s.rivals = startWorker(rivalPeriod, nil, s.findRivals)
	return s, nil
}

func (s *Speaker) open(namespacePath string) error {
	network, err := kernel.OpenNetwork(namespacePath)
	if err != nil {
		return err
	}
	s.keeper.leaser = network
	s.cleanups = append(s.cleanups, func() { _ = network.Close() })
	if namespacePath != "" {
		if s.surveyor.target, err = netns.GetFromPath(namespacePath); err != nil {
			return err
		}
		s.closeLater(int(s.surveyor.target))
	}
	target := s.surveyor.target
	for _, reader := range []*hostReader{&s.surveyor.reader, &s.addresses, &s.neighbors} {
		if *reader, err = openHostReader(target); err != nil {
			return err
		}
		s.cleanups = append(s.cleanups, reader.Close)
	}
	packets, err := openDescriptor(target, unix.AF_PACKET, unix.SOCK_RAW, 0)
	if err != nil {
		return err
	}
	s.closeLater(packets)
	s.loop.frames = announcer(packets)
	s.keeper.announce = s.loop.frames.announce
	if s.loop.bell, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC); err != nil {
		return err
	}
	s.closeLater(s.loop.bell)
	if s.loop.linkEvents, err = openDescriptor(target, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE); err != nil {
		return err
	}
	s.closeLater(s.loop.linkEvents)
	return unix.Bind(s.loop.linkEvents, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: unix.RTMGRP_LINK})
}

func (s *Speaker) closeLater(fd int) {
	s.cleanups = append(s.cleanups, func() { _ = unix.Close(fd) })
}

func (s *Speaker) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// Apply sets all of the host's routers, and can be repeated freely. It returns at
// once, and Status follows shortly. It fails, and changes nothing, only if a
// router is invalid in itself: what is wrong with the host is a router's Fault.
func (s *Speaker) Apply(routers []Router) error {
	accepted, err := accept(routers)
	if err != nil {
		return err
	}
	select {
	case <-s.loop.done:
		return errClosed
	default:
	}
	s.surveyor.desired.Store(&accepted)
	s.loop.linksChanged.raise()
	return nil
}

// Status lists the routers by family and VRID. It is empty after Close.
func (s *Speaker) Status() []model.RouterStatus {
	var statuses []model.RouterStatus
	s.loop.do(func(time.Time) { statuses = s.loop.machine.status() })
	return statuses
}

// Changed tells one listener that a role has changed, or that an Apply has taken
// effect. Several changes may share one signal.
func (s *Speaker) Changed() <-chan struct{} { return s.loop.changed }

// Handover gives every VIP to a peer, and makes the routers the last resort
// until Resume. Each VIP stays until a peer has taken its router. If one is not
// taken within four intervals and a second, or ctx ends first, the speaker
// resumes and the error says so. It refuses while a router is Sole.
func (s *Speaker) Handover(ctx context.Context) error {
	select {
	case s.handoverTurn <- struct{}{}:
		defer func() { <-s.handoverTurn }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.surveys.runNow(); err != nil {
		return err
	}
	s.waitWhile(ctx, s.loop.machine.electionPending)
	outcome := make(chan error, 1)
	begun := s.loop.do(func(now time.Time) {
		s.loop.handover = outcome
		s.loop.machine.beginHandover(now)
	})
	if !begun {
		return errClosed
	}
	var err error
	select {
	case err = <-outcome:
	case <-ctx.Done():
		s.loop.do(func(now time.Time) {
			s.loop.machine.abandonHandover(now, fmt.Errorf("the handover was called off, so this host keeps serving: %w", ctx.Err()))
		})
		err = <-outcome
	}
	if err == nil {
		// The peers have the routers whatever this says, and the leases end by themselves.
		_ = s.rounds.runNow()
	}
	return err
}

// Resume lets the routers take part in elections again.
func (s *Speaker) Resume() { s.loop.do(s.loop.machine.resume) }

// Close carries out the last Apply, resigns, and deletes the VIPs. Those of Sole
// routers stay.
func (s *Speaker) Close() error { return s.close() }

// Leave is Close for a process that may be about to restart. Each VIP stays until
// a peer has taken its router. If none does, its lease is left to cover a restart
// and the election after it.
func (s *Speaker) Leave() error {
	_ = s.surveys.runNow() // Close reports that too
	var patience time.Duration
	s.loop.do(func(now time.Time) { patience = s.loop.machine.beginLeaving(now) })
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.waitWhile(ctx, func(time.Time) bool { return s.loop.machine.carriesAny() })
	return s.Close()
}

// Pause is Close for a process that is about to restart. A master keeps its VIPs on
// a lease, and has its peers wait. If no process follows, they take over before
// that lease ends.
func (s *Speaker) Pause() error {
	_ = s.surveys.runNow() // Close reports that too
	s.loop.do(s.loop.machine.pause)
	return s.Close()
}

// waitWhile asks the loop a question until the answer is no.
func (s *Speaker) waitWhile(ctx context.Context, holds func(now time.Time) bool) {
	for answer := true; s.loop.do(func(now time.Time) { answer = holds(now) }) && answer && ctx.Err() == nil; {
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *Speaker) stop() error {
	surveyed := s.surveys.finish()
	s.loop.do(s.loop.machine.stop)
	released := s.rounds.finish()
	s.rivals.stop()
	s.loop.close()
	s.surveyor.closeSocketsExcept(nil)
	s.cleanUp()
	return errors.Join(surveyed, released)
}

// keepVIPs is one round of the keeper. The claims come from the loop each time,
// so a loop that does not run renews nothing.
func (s *Speaker) keepVIPs() error {
	if s.surveyor.desired.Load() == nil {
		return nil
	}
	h, err := s.addresses.read()
	var claims []claim
	var holdings []model.Holding
	var last, interrupted bool
	s.loop.do(func(now time.Time) {
		claims, holdings, last = s.loop.machine.claims(now), s.loop.machine.holdings(), s.loop.machine.stopped
	})
	if err != nil {
		claims, h = s.keeper.withoutSnapshot(claims)
	}
	began := time.Now()
	outcomes, unreleased := s.keeper.reconcile(claims, h, func() bool {
		interrupted = !last && len(s.loop.claimsChanged) > 0 && time.Since(began) > renewalPeriod/10
		return interrupted
	})
	if s.held != nil && !interrupted && err == nil {
		s.held(holdings)
	}
	s.loop.do(func(now time.Time) { s.loop.machine.noteOutcomes(now, outcomes) })
	for id, o := range outcomes {
		if o.repairs > 0 {
			s.loop.logFor(id).Warn("put VIPs back: something deleted them, or this host stalled past their lease", "count", o.repairs)
		}
	}
	return errors.Join(err, unreleased)
}
