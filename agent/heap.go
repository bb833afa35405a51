package agent

import (
	"runtime/debug"
	"sync"
)

// heap keeps garbage collection out of the way of a commit, and afterwards
// gives back what that took, which is far more than serving does.
type heap struct {
	mutex sync.Mutex
	// bursts counts the work in progress.
	bursts int
	// usualPercent is the collector's setting to return to, while it is relaxed.
	usualPercent *int
	untidy       bool
}

// burst relaxes the collector until the first tidy after the work has ended.
func (h *heap) burst() (end func()) {
	const relaxedPercent = 200
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.bursts++; h.usualPercent == nil {
		h.usualPercent = new(debug.SetGCPercent(relaxedPercent))
	}
	return func() {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		h.bursts, h.untidy = h.bursts-1, true
	}
}

func (h *heap) noteGarbage() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.untidy = true
}

func (h *heap) tidy() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.bursts > 0 || !h.untidy {
		return
	}
	if h.usualPercent != nil {
		debug.SetGCPercent(*h.usualPercent)
	}
	h.usualPercent, h.untidy = nil, false
	go debug.FreeOSMemory()
}
