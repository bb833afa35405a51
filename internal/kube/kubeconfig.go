// Package kube talks to Kubernetes API servers: it connects, reads, writes,
// watches, and elects a leader.
//
// It uses only client-go's dynamic client. The typed one, and with it the generated
// informers and leader election, links every API group, and the binary starts
// again for each CUE evaluation.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/klog/v2"
)

// InCluster, in place of a kubeconfig's path, stands for the pod's service account.
const InCluster = "in-cluster"

// ErrNoContext means that a kubeconfig lacks the context that was asked for.
var ErrNoContext = errors.New("the kubeconfig has no context")

// A Kubeconfig makes clients. It is read again from time to time, so that a new
// context or credential needs no restart. It is safe for concurrent use.
type Kubeconfig struct {
	path    string
	timeout time.Duration

	mutex  sync.Mutex
	loaded *api.Config
	readAt time.Time
}

// What client-go would log in its own format, it also returns as errors.
var silenceClientGo = sync.OnceFunc(func() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) })

// NewKubeconfig reads nothing yet. An empty path means the files that kubectl
// would read. The timeout applies to each request but a watch.
func NewKubeconfig(path string, timeout time.Duration) *Kubeconfig {
	silenceClientGo()
	return &Kubeconfig{path: path, timeout: timeout}
}

// OnlyInCluster reports whether this is a pod with no kubeconfig of kubectl's.
func OnlyInCluster() bool {
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		return false
	}
	config, err := NewKubeconfig("", 0).load()
	return err == nil && len(config.Contexts) == 0
}

// Client returns a client for a context, or for "" the current one. It sends no
// request. The service account stands for every context.
func (k *Kubeconfig) Client(context string) (*Client, error) {
	if k.path == InCluster {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("cannot use the pod's service account (%w): outside a pod, give --kubeconfig a file", err)
		}
		return newClient(config, k.timeout)
	}
	loaded, err := k.load()
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig (%w): repair it, or give another --kubeconfig", err)
	}
	context = cmp.Or(context, loaded.CurrentContext)
	if context == "" {
		return nil, errors.New(`the kubeconfig has no current context: choose one with "kubectl config use-context"`)
	}
	if loaded.Contexts[context] == nil {
		return nil, fmt.Errorf("%w %q: add it, or give another --kubeconfig", ErrNoContext, context)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*loaded, context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot use context %q (%w): repair it in the kubeconfig", context, err)
	}
	return newClient(config, k.timeout)
}

func (k *Kubeconfig) load() (*api.Config, error) {
	const freshFor = 2 * time.Second
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.loaded == nil || time.Since(k.readAt) > freshFor {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		// A migration would write to the home directory.
		rules.ExplicitPath, rules.MigrationRules = k.path, nil
		loaded, err := rules.Load()
		if err != nil {
			return nil, err
		}
		k.loaded, k.readAt = loaded, time.Now()
	}
	return k.loaded, nil
}
