package publish

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/internal/text/prose"
)

// Once publishes the sources as they are now. It fails if any cluster does,
// after it has done all the others.
func Once(ctx context.Context, config Config) error {
	p, err := readPlan(ctx, config)
	if err != nil {
		return err
	}
	clusters, err := p.choose(config.Cluster)
	if err != nil {
		return err
	}
	kubeconfig, locks := kube.NewKubeconfig(config.Kubeconfig, config.Timeout), &namespaceLocks{}
	outcomes, failures := make([][]outcome, len(clusters)), make([]error, len(clusters))
	var running sync.WaitGroup
	for i, c := range clusters {
		running.Go(func() {
			var client *kube.Client
			if client, failures[i] = connect(kubeconfig, c); client != nil {
				report := func(o outcome) { outcomes[i] = append(outcomes[i], o) }
				failures[i] = (&pass{client: client, plan: p, cluster: c, dryRun: config.DryRun, locks: locks, report: report}).run(ctx)
			}
		})
	}
	running.Wait()

	var failed []string
	for i, c := range clusters {
		fmt.Fprint(config.Output, describe(c.Name, outcomes[i], config.DryRun))
		if failures[i] == nil {
			continue
		}
		failed = append(failed, c.Name)
		for line := range strings.SplitSeq(failures[i].Error(), "\n") {
			fmt.Fprintf(config.Diagnostics, "%s: %s\n", c.Name, prose.Printable(line))
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d clusters failed: %s", len(failed), len(clusters), strings.Join(failed, ", "))
	}
	return nil
}

func readPlan(ctx context.Context, config Config) (*plan, error) {
	poller := newPoller(config)
	defer poller.Close()
	result := poller.Once(ctx)
	if result.Err != nil {
		return nil, result.Err
	}
	if result.Candidate.Rejection != nil {
		return nil, result.Candidate.Rejection
	}
	fmt.Fprint(config.Diagnostics, result.Candidate.Warnings)
	return planOf(result.Candidate), nil
}

func (v verb) past() string { return string(v) + "d" }

func describe(cluster string, outcomes []outcome, dryRun bool) string {
	var text strings.Builder
	unchanged := 0
	for _, o := range outcomes {
		switch {
		case o.verb == keep:
			unchanged++
		case dryRun:
			fmt.Fprintf(&text, "%s: would %s %s\n%s", cluster, o.verb, o.place, o.difference)
		default:
			fmt.Fprintf(&text, "%s: %s %s\n", cluster, o.verb.past(), o.place)
		}
	}
	if unchanged > 0 {
		fmt.Fprintf(&text, "%s: %d unchanged\n", cluster, unchanged)
	}
	return text.String()
}
