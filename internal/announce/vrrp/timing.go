package vrrp

import "time"

const (
	// leaseMargin allows for a late renewal, and for the kernel's counting in whole seconds.
	leaseMargin = 2 * time.Second
	// skewGrace is how long members may be on different commits before what
	// bridges the difference is dropped.
	skewGrace = 10 * time.Minute
	// retryPause keeps a router out after the kernel has refused its adverts or VIPs.
	retryPause = 10 * time.Second
	// restartGrace is how long a process may take to follow one that has left.
	restartGrace = 3 * time.Second
	// missedAdverts is how many adverts a backup does without.
	missedAdverts = 3
)

// leaseFor is how long a VIP outlasts its router's last advert. That is longer than a
// backup waits: two holders for a few seconds do less harm than none.
func leaseFor(interval time.Duration) time.Duration {
	return (missedAdverts+1)*interval + leaseMargin
}

// ElectionFor is longer than any backup waits for a silent master.
func ElectionFor(interval time.Duration) time.Duration {
	return (missedAdverts+1)*interval + time.Second
}

// pauseFor is the interval that a master advertises before it restarts. Backups
// wait for three of those, which leaves the next process time to start and to win
// its election first. It is in whole seconds, for version 2.
func pauseFor(interval time.Duration) time.Duration {
	const start, maxOfVersion3 = 7 * time.Second, 40 * time.Second
	pause := ((start+ElectionFor(interval))/missedAdverts + time.Second - 1).Truncate(time.Second)
	return max(interval, min(pause, maxOfVersion3))
}

// skew lets the backup of highest priority go first.
func (r *instance) skew() time.Duration {
	priority := int(r.Priority)
	if r.yields() {
		// Those that yield go late, but still in order.
		priority /= 4
	}
	return r.maxSkew() * time.Duration(256-priority) / 256
}

func (r *instance) maxSkew() time.Duration {
	if r.Version == 2 {
		return time.Second
	}
	return r.masterInterval
}

func (r *instance) downInterval() time.Duration {
	return missedAdverts*r.masterInterval + r.skew()
}

// earliest returns the earlier time, where zero stands for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
