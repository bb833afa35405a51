package publish

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/kube"
)

// A worker publishes to one cluster. Each cluster holds a lease of its own, so that
// none depends on another's API server.
type worker struct {
	*publisher
	target
	log    *slog.Logger
	gauges clusterMetrics
	due    chan struct{}
	stop   context.CancelFunc
	done   chan struct{}
	// lastLogged is the latest status that was logged.
	lastLogged string
}

// A target is what a worker connects to and watches. A new target needs a new worker.
type target struct {
	name, context, namespace string
	isEmpty, hasPoolServices bool
}

func targetOf(c *cluster) target {
	return target{c.Name, c.Context, c.Namespace, len(c.Objects) == 0, c.wantsPoolServices()}
}

func (p *publisher) startWorker(ctx context.Context, c *cluster) *worker {
	w := &worker{
		publisher: p, target: targetOf(c), log: p.log.With("cluster", c.Name), gauges: p.metrics.of(c.Name),
		due: make(chan struct{}, 1), done: make(chan struct{}),
	}
	ctx, w.stop = context.WithCancel(ctx)
	p.running.Go(func() {
		defer close(w.done)
		defer p.metrics.forget(w.name)
		kube.Repeat(ctx, func() error { return w.campaign(ctx, c) }, w.fail)
	})
	return w
}

func (w *worker) wake() {
	select {
	case w.due <- struct{}{}:
	default:
	}
}

func (w *worker) campaign(ctx context.Context, c *cluster) error {
	client, err := connect(w.kubeconfig, c)
	if client == nil {
		return err
	}
	election := kube.Election{
		Namespace: w.namespace, Name: "vipsmith." + idOf(w.name), Identity: w.identity, Duration: w.config.LeaseDuration,
		Waiting: func(holder string) {
			w.gauges.failing.Set(0)
			if w.statusChanged("waiting for " + holder) {
				w.log.Info("standing by", "leader", holder)
			}
		},
	}
	return client.Lead(ctx, election, func(ctx context.Context) { w.lead(ctx, client) })
}

func (w *worker) lead(ctx context.Context, client *kube.Client) {
	w.log.Info("leading", "identity", w.identity)
	w.gauges.leader.Set(1)
	defer w.gauges.leader.Set(0)
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { w.follow(ctx, client, kube.Query{Resource: kube.ConfigMaps, Namespace: w.namespace}) })
	if w.hasPoolServices {
		following.Go(func() { w.follow(ctx, client, kube.Query{Resource: kube.PoolServices}) })
	}
	var backoff kube.Backoff
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := w.converge(ctx, client); err == nil {
			backoff = kube.Backoff{}
		} else if ctx.Err() == nil {
			w.fail(err)
			retry = time.After(backoff.Next())
		}
		// This limits a fight with another writer, and lets a burst of events pass.
		kube.Sleep(ctx, 250*time.Millisecond)
		select {
		case <-ctx.Done():
		case <-w.due:
		case <-retry:
		}
	}
}

// follow wakes the worker at each change. An object that loses our label counts
// as deleted. Where only the watch is forbidden, the lists make it a poll.
func (w *worker) follow(ctx context.Context, client *kube.Client, query kube.Query) {
	query.Labels = selectorOf(w.name)
	kube.Repeat(ctx, func() error {
		return client.Watch(ctx, query, func([]*kube.Object) { w.wake() })
	}, func(err error) {
		w.log.Debug("cannot watch", "resource", query.Resource.Resource, "error", err)
		// Most clusters have no PoolServices, and a pass would say nothing new.
		if query.Resource == kube.ConfigMaps {
			w.wake()
		}
	})
}

func (w *worker) converge(ctx context.Context, client *kube.Client) error {
	p := w.plan.Load()
	c := p.cluster(w.name)
	if c == nil || targetOf(c) != w.target {
		// This worker is about to be stopped.
		return nil
	}
	report := func(o outcome) {
		if o.verb != keep {
			w.gauges.writes.Inc()
			w.log.Info("published", "object", o.String(), "change", o.verb.past(), "commit", p.Commit)
		}
	}
	if err := (&pass{client: client, plan: p, cluster: c, locks: &w.locks, report: report}).run(ctx); err != nil {
		return err
	}
	w.gauges.failing.Set(0)
	if w.statusChanged("converged") {
		w.log.Info("converged", "commit", p.Commit)
	}
	return nil
}

func (w *worker) fail(err error) {
	w.gauges.failing.Set(1)
	w.gauges.failures.Inc()
	status := err.Error()
	if errors.Is(err, kube.ErrUnreachable) {
		// The rest names ports and objects, which vary.
		status = kube.ErrUnreachable.Error()
	}
	if w.statusChanged(status) {
		w.log.Error("cannot publish", "error", err)
	}
}

func (w *worker) statusChanged(status string) bool {
	isNew := status != w.lastLogged
	w.lastLogged = status
	return isNew
}
