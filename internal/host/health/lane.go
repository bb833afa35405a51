package health

import "container/heap"

// lane orders the probes that compete for one resource, and bounds how many run.
//
// Targets whose last probe took its whole timeout get only three quarters of
// the limit, so that a dead network cannot hold up the checks of a live one.
type lane struct {
	limit      int
	fast, slow queue
}

func (l *lane) queueOf(w *watched) *queue {
	if w.slow {
		return &l.slow
	}
	return &l.fast
}

// next returns the target that is due first among those with room to run, or nil.
func (l *lane) next() *watched {
	if l.fast.running+l.slow.running >= l.limit {
		return nil
	}
	var first *watched
	if len(l.fast.waiting) > 0 {
		first = l.fast.waiting[0]
	}
	if len(l.slow.waiting) > 0 && l.slow.running < l.limit-l.limit/4 {
		if slow := l.slow.waiting[0]; first == nil || slow.due < first.due {
			first = slow
		}
	}
	return first
}

func (l *lane) add(w *watched) { heap.Push(l.queueOf(w), w) }

func (l *lane) remove(w *watched) {
	if w.position != parked {
		heap.Remove(l.queueOf(w), w.position)
	}
}

// A share is the probes that one service got with one commit. It may use at most three
// quarters of the room that the others leave, so that its hanging probes hold up no other's.
type share struct {
	running int
	// parked are due, and wait for one of those to end.
	parked []*watched
}

// shareKey has all that chooses a lane, since a share belongs to one.
type shareKey struct {
	service, checkType string
	isTracker          bool
}

const parked = -1

// start reports whether the target may run now.
func (l *lane) start(w *watched) bool {
	l.remove(w)
	if free := l.limit - l.fast.running - l.slow.running; w.share.running >= 3*free {
		w.position, w.share.parked = parked, append(w.share.parked, w)
		return false
	}
	l.queueOf(w).running++
	w.share.running++
	return true
}

func (l *lane) finish(w *watched) {
	l.queueOf(w).running--
	w.share.running--
	// Two, so that the share can grow again when there is room.
	for released := 0; released < 2 && len(w.share.parked) > 0; w.share.parked = w.share.parked[1:] {
		if next := w.share.parked[0]; !next.dropped {
			l.add(next)
			released++
		}
	}
}

// queue is a heap.Interface of targets by the time that they are due.
type queue struct {
	waiting []*watched
	running int
}

func (q *queue) Len() int           { return len(q.waiting) }
func (q *queue) Less(i, j int) bool { return q.waiting[i].due < q.waiting[j].due }

func (q *queue) Swap(i, j int) {
	q.waiting[i], q.waiting[j] = q.waiting[j], q.waiting[i]
	q.waiting[i].position, q.waiting[j].position = i, j
}

func (q *queue) Push(item any) {
	w := item.(*watched)
	w.position = len(q.waiting)
	q.waiting = append(q.waiting, w)
}

func (q *queue) Pop() any {
	last := len(q.waiting) - 1
	w := q.waiting[last]
	q.waiting[last] = nil
	q.waiting = q.waiting[:last]
	return w
}
