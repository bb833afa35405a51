package dataplane

import (
	"slices"
	"testing"

	"github.com/vipsmith/vipsmith/internal/model"
)

func TestWhichSyncDaemonsStopAndStart(t *testing.T) {
	type daemons = []model.SyncDaemon
	pair := func(link string, id uint8) daemons {
		return daemons{{State: model.SyncMaster, Interface: link, ID: id}, {State: model.SyncBackup, Interface: link, ID: id}}
	}
	ours, theirs, elsewhere := pair("eth1", 9), pair("eth1", 51), pair("eth2", 51)
	open := hearingAll(ours)
	for name, c := range map[string]struct {
		wanted, running, owned, stop, start daemons
		keepalived, isCutOff, isBlocked     bool
	}{
		"none yet":                      {wanted: ours, start: ours},
		"ours, with the record lost":    {wanted: ours, running: ours},
		"ours, on a new link":           {wanted: ours, running: ours, owned: ours, isCutOff: true, stop: ours, start: ours},
		"ours, of the cluster's old ID": {wanted: ours, running: theirs, owned: theirs, stop: theirs, start: ours},
		"ours, no longer wanted":        {running: ours, owned: ours, stop: ours},
		"others', and none wanted":      {running: theirs, owned: ours, isCutOff: true},
		"a running keepalived's":        {wanted: ours, running: theirs, keepalived: true, isCutOff: true, isBlocked: true},
		"its receiver of every ID":      {wanted: ours, running: open[1:], keepalived: true, isBlocked: true},
		"left on another link":          {wanted: ours, running: elsewhere, isBlocked: true},
		"left on our link":              {wanted: ours, running: theirs, stop: theirs, start: open},
		"only a receiver left":          {wanted: ours, running: theirs[1:], stop: theirs[1:], start: open},
		"replaced earlier":              {wanted: ours, running: open, owned: open, keepalived: true},
		"replaced before a reboot":      {wanted: ours, owned: open, start: ours},
	} {
		got := planSync(c.wanted, c.running, c.owned, func() bool { return c.keepalived }, func(model.SyncDaemon) bool { return c.isCutOff })
		if !slices.Equal(got.stop, c.stop) || !slices.Equal(got.start, c.start) || (got.obstacle != nil) != c.isBlocked {
			t.Errorf("%s: stops %v, starts %v, obstacle %v", name, got.stop, got.start, got.obstacle)
		}
	}
}
