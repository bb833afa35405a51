package kube

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watch delivers everything that a query selects, at first and after each change, and never a
// part. It returns at the first request that fails, and when a new list is due: use it with Repeat.
func (c *Client) Watch(ctx context.Context, query Query, deliver func([]*Object)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	source := listWatch{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			list, err := c.List(ctx, query)
			if err != nil {
				fail(err)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = query.Labels
			watcher, err := dynamic.New(noRetries{c.rest}).Resource(query.Resource).Namespace(query.Namespace).Watch(ctx, options)
			if err != nil && !apierrors.IsResourceExpired(err) {
				fail(c.explain(err))
			}
			return watcher, err
		},
	}}
	// This store is told of a whole list at once, where an informer's handlers would see it arrive in parts.
	store := cache.NewUndeltaStore(func(items []any) {
		var objects []*Object
		for _, item := range items {
			objects = append(objects, item.(*Object))
		}
		deliver(objects)
	}, cache.MetaNamespaceKeyFunc)
	err := cache.NewReflector(source, &Object{}, store, 0).ListAndWatchWithContext(ctx)
	return cmp.Or(context.Cause(ctx), err)
}

// listWatch asks for a plain list, which has a time limit, and which an account that may not watch can still get.
type listWatch struct{ *cache.ListWatch }

func (listWatch) IsWatchListSemanticsUnSupported() bool { return true }

// noRetries lets a watch end at once when the server hangs up. client-go would try for ten
// seconds and then give an empty watch, which a reflector takes for a quiet one, and repeats.
type noRetries struct{ rest.Interface }

func (n noRetries) Get() *rest.Request { return n.Interface.Get().MaxRetries(0) }
