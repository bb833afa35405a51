package health

import (
	"math"
	"time"
)

// Times here are durations since the Monitor began, on the monotonic clock.

const (
	// firstProbeGap starts 5,000 new targets in a second.
	firstProbeGap = 200 * time.Microsecond
	// Probes start in batches, because waking up costs about as much as a probe.
	batchesPerInterval = 100
	maxBatchGap        = 20 * time.Millisecond
)

// firstDelay is how long the i-th of n new targets waits for its first probe.
func firstDelay(i, n int, interval time.Duration) time.Duration {
	gap := min(firstProbeGap, interval/time.Duration(n))
	return batched(gap*time.Duration(i), interval)
}

// phaseOf places the i-th target ever watched within its interval. Multiples of
// the golden ratio are spread evenly however many there are, so adding targets
// never has to move the others.
func phaseOf(i int, interval time.Duration) time.Duration {
	_, fraction := math.Modf(float64(i) * math.Phi)
	return batched(time.Duration(fraction*float64(interval)), interval)
}

func batched(offset, interval time.Duration) time.Duration {
	return offset.Truncate(min(interval/batchesPerInterval, maxBatchGap))
}

// nextDue returns the first time at the target's phase that is over half an
// interval after its last probe started, or the end of that probe if it is later.
func nextDue(started, ended, phase, interval time.Duration) time.Duration {
	earliest := started + interval/2
	sincePhase := (earliest + interval - phase) % interval
	return max(earliest-sincePhase+interval, ended)
}
