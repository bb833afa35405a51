package health

import "container/heap"

// lane orders the probes that compete for one resource, and bounds how many run.
//
// Targets whose last probe took its whole timeout get only three quarters of
// the limit, so that a dead network cannot hold up the checks of a live one.
type lane struct {
	limit        int
	prompt, slow queue
}

func (l *lane) queueOf(w *watched) *queue {
	if w.slow {
		return &l.slow
	}
	return &l.prompt
}

// next returns the target that is due first among those with room to run, or nil.
func (l *lane) next() *watched {
	if l.prompt.running+l.slow.running >= l.limit {
		return nil
	}
	var first *watched
	if len(l.prompt.waiting) > 0 {
		first = l.prompt.waiting[0]
	}
	if len(l.slow.waiting) > 0 && l.slow.running < l.limit-l.limit/4 {
		if slow := l.slow.waiting[0]; first == nil || slow.due < first.due {
			first = slow
		}
	}
	return first
}

func (l *lane) add(w *watched)    { heap.Push(l.queueOf(w), w) }
func (l *lane) remove(w *watched) { heap.Remove(l.queueOf(w), w.position) }

func (l *lane) start(w *watched) {
	l.remove(w)
	l.queueOf(w).running++
}

func (l *lane) finish(w *watched) { l.queueOf(w).running-- }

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
