package vrrp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/vipsmith/vipsmith/internal/model"
	"github.com/vipsmith/vipsmith/render"
)

// instance is the state of one router.
type instance struct {
	spec
	id routerID
	// group is the router's sync group, or the router alone.
	group []*instance

	role  model.Role
	since time.Time
	fault string
	// refusal is what the kernel last refused, and is a fault until refusalEnds.
	refusal     string
	refusalEnds time.Time

	backupState
	masterState
	addressList
	senders

	// carried are VIPs that a backup keeps until another host has them.
	carried   []render.Address
	carryEnds time.Time
	// inherits spares the leases of an earlier process until the first election ends.
	inherits bool
	// announcements goes up whenever the neighbors need to be told again.
	announcements uint64
	vipError      string

	counters                               model.RouterCounters
	lastForeign, lastMismatch, lastInvalid model.Sighting
}

type backupState struct {
	master         netip.Addr
	masterPriority uint8
	masterInterval time.Duration
	// masterEnds is when the master counts as gone. downAt is when this router
	// may take over, which is earlier if it preempts.
	masterEnds, downAt time.Time
	// excused is set once downAt has been put off for a stall of this process.
	excused bool
	// resigned marks a router that was master when the handover began.
	resigned bool
}

type masterState struct {
	advertAt, triedAt time.Time
	// sentAt and sentInterval describe the last advert that left.
	sentAt       time.Time
	sentInterval time.Duration
	sendError    error
	// The next hurried adverts follow each other at hurriedInterval.
	hurried         int
	hurriedInterval time.Duration
	// displaced is the master that this one preempted.
	displaced netip.Addr
	// The current contest with another master began at contestBegan, and was
	// last seen at contestSeen.
	contestBegan, contestSeen, reannouncedAt time.Time
}

func (r *instance) awaitMaster(now time.Time) {
	r.backupState = backupState{masterInterval: r.Interval}
	r.downAt = now.Add(r.downInterval())
}

func (r *instance) mayTakeOver(now time.Time) bool {
	return r.Ready && (!now.Before(r.downAt) || r.Sole && !r.master.IsValid())
}

// silence is how long a master's adverts have not been leaving.
func (r *instance) silence(now time.Time) time.Duration {
	if r.sentAt.IsZero() {
		return now.Sub(r.since)
	}
	return now.Sub(r.sentAt)
}

// noteSent takes the outcome of sending an advert. Only success extends the lease.
func (r *instance) noteSent(now time.Time, err error) {
	if r.sendError = err; err == nil {
		r.sentAt, r.sentInterval = now, r.Interval
	}
}

func (r *instance) refuse(now time.Time, reason string) {
	r.refusal, r.refusalEnds = reason, now.Add(retryPause)
}

// held lists the VIPs that the router keeps on this host.
func (r *instance) held() []render.Address {
	if r.role == model.Master {
		return r.VIPs
	}
	return r.carried
}

func (r *instance) status(handedOver bool) model.RouterStatus {
	status := model.RouterStatus{
		VRID: r.VRID, Family: r.Family, Interface: r.Interface, SyncGroup: r.SyncGroup,
		VIPs: slices.Clone(r.VIPs), Source: r.Source, Priority: r.Priority, Sole: r.Sole, Ready: r.Ready, HandedOver: handedOver,
		Role: r.role, Since: r.since, Fault: r.fault, VIPError: r.vipError,
		Master: r.master, MasterPriority: r.masterPriority,
		Counters: r.counters, LastForeign: r.lastForeign, LastMismatch: r.lastMismatch, LastInvalid: r.lastInvalid,
	}
	if r.role == model.Master {
		status.Master, status.MasterPriority = r.Source, r.Priority
	}
	return status
}
