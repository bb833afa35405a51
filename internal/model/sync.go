package model

import (
	"fmt"
	"net/netip"
	"time"
)

// SyncState is a sync daemon's direction. A host may run both at once, so they
// need not follow its VRRP roles.
type SyncState string

const (
	// SyncMaster sends the connections that this host forwards.
	SyncMaster SyncState = "master"
	// SyncBackup takes in those of other hosts.
	SyncBackup SyncState = "backup"
)

// SyncDaemon is a kernel thread that shares the connections of every service,
// by unauthenticated multicast. It outlives the process that starts it.
type SyncDaemon struct {
	State     SyncState `json:"state"`
	Interface string    `json:"interface"`
	// ID keeps sets of hosts apart. A backup with ID 0 listens to every master.
	ID uint8 `json:"id"`
	// Group is a multicast address and port, by default 224.0.0.81:8848. Its
	// family is only the transport: either carries the connections of both.
	Group netip.AddrPort `json:"group"`
}

func (d SyncDaemon) String() string {
	return fmt.Sprintf("%s sync daemon %d on %s, group %s", d.State, d.ID, d.Interface, d.WithDefaults().Group)
}

// WithDefaults returns the daemon as IPVS.SyncDaemons reports it once started.
func (d SyncDaemon) WithDefaults() SyncDaemon {
	group, port := d.Group.Addr(), d.Group.Port()
	if !group.IsValid() {
		group = netip.AddrFrom4([4]byte{224, 0, 0, 81})
	}
	if port == 0 {
		port = 8848
	}
	d.Group = netip.AddrPortFrom(group, port)
	return d
}

// SyncRefresh is how long a gateway must listen to know each of its peers' connections that has traffic.
const SyncRefresh = 10 * time.Second
