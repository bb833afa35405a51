package publish

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/vipsmith/vipsmith/internal/kube"
)

// A keeper keeps one cluster. Each cluster holds a lease of its own, so that
// none depends on another's API server.
type keeper struct {
	*publisher
	post
	log    *slog.Logger
	gauges clusterMetrics
	due    chan struct{}
	stop   context.CancelFunc
	done   chan struct{}
	// said is the latest standing that was logged.
	said string
}

// A post is what a keeper connects to and watches. Another one takes another keeper.
type post struct {
	name, context, namespace string
	isEmpty, hasPoolServices bool
}

func postOf(c *cluster) post {
	return post{c.Name, c.Context, c.Namespace, len(c.Objects) == 0, c.wantsPoolServices()}
}

func (p *publisher) startKeeper(ctx context.Context, c *cluster) *keeper {
	k := &keeper{
		publisher: p, post: postOf(c), log: p.log.With("cluster", c.Name), gauges: p.metrics.of(c.Name),
		due: make(chan struct{}, 1), done: make(chan struct{}),
	}
	ctx, k.stop = context.WithCancel(ctx)
	p.running.Go(func() {
		defer close(k.done)
		defer p.metrics.forget(k.name)
		kube.Repeat(ctx, func() error { return k.campaign(ctx, c) }, k.fail)
	})
	return k
}

func (k *keeper) wake() {
	select {
	case k.due <- struct{}{}:
	default:
	}
}

func (k *keeper) campaign(ctx context.Context, c *cluster) error {
	client, err := connect(k.kubeconfig, c)
	if client == nil {
		return err
	}
	election := kube.Election{
		Namespace: k.namespace, Name: "vipsmith." + idOf(k.name), Identity: k.identity, Duration: k.config.LeaseDuration,
		Waiting: func(holder string) {
			if k.gauges.failing.Set(0); k.isNews("waiting for " + holder) {
				k.log.Info("standing by", "leader", holder)
			}
		},
	}
	return client.Lead(ctx, election, func(ctx context.Context) { k.lead(ctx, client) })
}

func (k *keeper) lead(ctx context.Context, client *kube.Client) {
	k.log.Info("leading", "identity", k.identity)
	k.gauges.leader.Set(1)
	defer k.gauges.leader.Set(0)
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { k.follow(ctx, client, kube.Query{Resource: kube.ConfigMaps, Namespace: k.namespace}) })
	if k.hasPoolServices {
		following.Go(func() { k.follow(ctx, client, kube.Query{Resource: kube.PoolServices}) })
	}
	var backoff kube.Backoff
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := k.converge(ctx, client); err == nil {
			backoff = kube.Backoff{}
		} else if ctx.Err() == nil {
			k.fail(err)
			retry = time.After(backoff.Next())
		}
		// This limits a fight with another writer, and lets a burst of events pass.
		kube.Sleep(ctx, 250*time.Millisecond)
		select {
		case <-ctx.Done():
		case <-k.due:
		case <-retry:
		}
	}
}

// follow wakes the keeper at each change. An object that loses our label counts
// as deleted. Where only the watch is forbidden, the lists make it a poll.
func (k *keeper) follow(ctx context.Context, client *kube.Client, query kube.Query) {
	query.Labels = selectorOf(k.name)
	kube.Repeat(ctx, func() error {
		return client.Watch(ctx, query, func([]*kube.Object) { k.wake() })
	}, func(err error) {
		k.log.Debug("cannot watch", "resource", query.Resource.Resource, "error", err)
		// Most clusters have no PoolServices, and a pass would say nothing new.
		if query.Resource == kube.ConfigMaps {
			k.wake()
		}
	})
}

func (k *keeper) converge(ctx context.Context, client *kube.Client) error {
	p := k.plan.Load()
	c := p.cluster(k.name)
	if c == nil || postOf(c) != k.post {
		// This keeper is about to be stopped.
		return nil
	}
	report := func(o outcome) {
		if o.verb != keep {
			k.gauges.writes.Inc()
			k.log.Info("published", "object", o.String(), "change", o.verb.past(), "commit", p.Commit)
		}
	}
	if err := (&pass{client: client, plan: p, cluster: c, turns: &k.turns, report: report}).run(ctx); err != nil {
		return err
	}
	if k.gauges.failing.Set(0); k.isNews("converged") {
		k.log.Info("converged", "commit", p.Commit)
	}
	return nil
}

func (k *keeper) fail(err error) {
	k.gauges.failing.Set(1)
	k.gauges.failures.Inc()
	standing := err.Error()
	if errors.Is(err, kube.ErrUnreachable) {
		// The rest names ports and objects, which vary.
		standing = kube.ErrUnreachable.Error()
	}
	if k.isNews(standing) {
		k.log.Error("cannot publish", "error", err)
	}
}

func (k *keeper) isNews(standing string) bool {
	isNew := standing != k.said
	k.said = standing
	return isNew
}
