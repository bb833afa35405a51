//go:build bench && kube && network && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/kubetest"
)

// BenchmarkPublish times whole runs of "vipsmith publish", from git to 200
// clusters that are namespaces of one API server. Each has a neighbor ConfigMap
// and a VRID plan.
func BenchmarkPublish(b *testing.B) {
	const clusters = 200
	binary, server, repository := kubetest.Build(b), kubetest.Start(b), gittest.New(b)
	contexts := map[string]kubetest.Access{}
	for i := range clusters {
		name := fmt.Sprintf("site-%d", i)
		contexts[name] = server.Admin
		server.Namespaces(b, name)
	}
	kubeconfig := kubetest.Kubeconfig(b, contexts)
	repository.Write("cue.mod/module.cue", "module: \"example.com/sites\"\nlanguage: version: \"v0.16.0\"\n")
	generation := 0
	moveEveryGateway := func() {
		generation++
		repository.Write("layers/10-base/sites.cue", publishedSites(clusters, generation%250+1))
		repository.Commit("move every gateway")
	}
	measure := func(name string, prepare func(), line string, count int) {
		b.Run(name, func(b *testing.B) {
			var seconds samples
			for range 3 {
				prepare()
				started := time.Now()
				output, err := binary.Command(repository.Dir, "publish", "--source", repository.URL(), "--kubeconfig", kubeconfig).CombinedOutput()
				if err != nil || strings.Count(string(output), line) != count {
					b.Fatalf("%v, want %q %d times in\n%s", err, line, count, output)
				}
				seconds = append(seconds, time.Since(started).Seconds())
			}
			report("publish, %s: %s s", name, seconds)
		})
	}
	moveEveryGateway()
	measure("create", func() {
		server.Kubectl(b, "delete", "configmaps", "--all-namespaces", "--selector=vipsmith/cluster", "--wait=false")
	}, ": created ", 2*clusters)
	measure("update", moveEveryGateway, ": updated ", clusters)
	measure("unchanged", func() {}, ": 2 unchanged", clusters)
}

func publishedSites(count, host int) string {
	var text strings.Builder
	text.WriteString("package topology\n")
	for i := range count {
		fmt.Fprintf(&text, `
clusters: "site-%[1]d": configMap: namespace: "site-%[1]d"
gateways: "gw-%[1]d": {cluster: "site-%[1]d", address: "10.0.%[1]d.%[2]d"}
pools: "pool-%[1]d": {cluster: "site-%[1]d", addresses: "10.1.%[1]d.0/24"}
`, i, host)
		if i > 0 {
			fmt.Fprintf(&text, "clusters: \"site-%d\": parent: \"site-0\"\n", i)
		}
	}
	return text.String()
}
