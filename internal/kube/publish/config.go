package publish

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/vipsmith/vipsmith/internal/compile/sandbox"
	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/internal/source"
)

// DefaultListen is next to the agent's port, so that both can run on one host.
const DefaultListen = "127.0.0.1:9748"

// Config says what to publish, and where.
type Config struct {
	Sources []string
	Git     source.Options
	Limits  sandbox.Limits
	// Kubeconfig is a path, kube.InCluster, or empty for the files that kubectl reads.
	Kubeconfig string
	// Cluster is empty for all of them.
	Cluster string
	// Timeout limits each request to an API server.
	Timeout time.Duration

	// Only Once uses these.
	DryRun              bool
	Output, Diagnostics io.Writer

	// Only Watch uses these. StateDir and Listen may be empty.
	Interval      time.Duration
	LeaseDuration time.Duration
	StateDir      string
	Listen        string
	Poll          <-chan os.Signal
	Logger        *slog.Logger
}

// connect returns no client and no error for a cluster that has nothing to
// publish and no context: a region, say, that only groups others.
func connect(kubeconfig *kube.Kubeconfig, c *cluster) (*kube.Client, error) {
	client, err := kubeconfig.Client(c.Context)
	if errors.Is(err, kube.ErrNoContext) && len(c.Objects) == 0 {
		return nil, nil
	}
	return client, err
}
