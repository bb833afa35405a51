package kube

import (
	"context"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// Follow lists and then watches. It delivers everything that the query selects,
// at first and after each change, and never a part. The map is valid only during
// the call. Follow returns nil after some minutes, or when the server ends the
// watch: use it with Repeat, and a fresh list mends whatever a watch missed.
func (c *Client) Follow(ctx context.Context, query Query, deliver func(map[types.UID]*Object)) error {
	const term = 5 * time.Minute
	list, err := c.List(ctx, query)
	if err != nil {
		return err
	}
	objects := map[types.UID]*Object{}
	for i := range list.Items {
		objects[list.Items[i].GetUID()] = &list.Items[i]
	}
	deliver(objects)

	ctx, cancel := context.WithTimeout(ctx, term+rand.N(term))
	defer cancel()
	watcher, err := c.in(query.Resource, query.Namespace).Watch(ctx, metav1.ListOptions{LabelSelector: query.Labels, ResourceVersion: list.GetResourceVersion()})
	if err != nil {
		return c.explain(err)
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, isObject := event.Object.(*Object)
		switch {
		case ctx.Err() != nil:
			return nil
		case event.Type == watch.Error || !isObject:
			if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) {
				return c.explain(err)
			}
			return nil
		case event.Type == watch.Deleted:
			delete(objects, object.GetUID())
		default:
			objects[object.GetUID()] = object
		}
		deliver(objects)
	}
	return nil
}

// Repeat calls attempt until the context ends, and tells failed of each error.
// The pause between calls doubles while they end quickly.
func Repeat(ctx context.Context, attempt func() error, failed func(error)) {
	var backoff Backoff
	for ctx.Err() == nil {
		started := time.Now()
		if err := attempt(); err != nil && ctx.Err() == nil {
			failed(err)
		}
		if time.Since(started) > 2*longestPause {
			backoff = Backoff{}
		}
		Sleep(ctx, backoff.Next())
	}
}

const shortestPause, longestPause = 250 * time.Millisecond, 8 * time.Second

// Backoff gives growing pauses, with a jitter that spreads a fleet's retries.
type Backoff struct{ pause time.Duration }

// Next returns the pause after one more failure.
func (b *Backoff) Next() time.Duration {
	b.pause = min(max(2*b.pause, shortestPause), longestPause)
	return b.pause - rand.N(b.pause/4)
}

// Sleep waits, but not beyond the end of the context.
func Sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
