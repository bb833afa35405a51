//go:build kube && linux

package publish

import (
	"encoding/json"

	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/internal/testkit/gittest"
	"github.com/vipsmith/vipsmith/internal/testkit/kubetest"
)

// Both clusters use the namespace default, so they get servers of their own.
func twoServersFollowPushes(f *fixture) {
	a, c := kubetest.Start(f), kubetest.Start(f)
	f.reach(map[string]kubetest.Access{"node-a": a.Admin, "node-c": c.Admin})
	await := func(server *kubetest.Server, data string) {
		f.Helper()
		f.await(func() string {
			configMap, _ := server.Client.Get(f.Context(), kube.ConfigMaps, "default", neighborsName)
			return dataText(configMap)
		}, data)
		f.equal(server.Kubectl(f, "get", "configmap", "cluster-gateway-config", "-o=jsonpath={.data}"), data)
	}
	const nodeA = `clusters: "node-a": {}
gateways: a: {cluster: "node-a", address: "1.0.0.2"}
`
	nodeC := func(address string) string {
		return `clusters: "node-c": parent: "node-a"
gateways: c: {cluster: "node-c", address: "` + address + `"}
`
	}
	f.push(nodeA)
	r := f.watch()
	await(a, aloneData)

	f.push(nodeA + nodeC("1.0.0.1"))
	await(a, `{"gateway_host_ip":"1.0.0.2","gateway_neighbors":"1.0.0.1"}`)
	await(c, `{"gateway_host_ip":"1.0.0.1","gateway_neighbors":"1.0.0.2"}`)

	f.push(nodeA + nodeC("1.0.0.3"))
	await(a, withNeighbor("1.0.0.3"))
	await(c, `{"gateway_host_ip":"1.0.0.3","gateway_neighbors":"1.0.0.2"}`)

	f.push(nodeA)
	await(a, aloneData)
	f.await(r.log, "a cluster has left the topology")
	await(c, `{"gateway_host_ip":"1.0.0.3","gateway_neighbors":"1.0.0.2"}`)

	c.Stop()
	f.push(nodeA + nodeC("1.0.0.4"))
	await(a, withNeighbor("1.0.0.4"))
	r.awaitMetric(`publish_failing{cluster="node-c"} 1`)
	r.awaitMetric(`publish_failing{cluster="node-a"} 0`)
	f.contains(r.page("/readyz"), "200 OK")
	r.stop()
	f.contains(f.publishAll(1), "node-a: 1 unchanged", "node-c: cannot reach the API server", "1 of 2 clusters failed: node-c")

	// Without OpenYurt, a tied service needs no right to PoolServices.
	a.Kubectl(f, "apply", "-k", kubetest.Path("packaging/kubernetes/publisher"))
	f.reach(map[string]kubetest.Access{"node-a": a.Account(f, "vipsmith-publisher", "publisher")})
	f.push(nodeA + `pools: east: {cluster: "node-a", addresses: "192.0.2.0/24"}` + "\n" + tied("web", "192.0.2.9", "51"))
	f.equal(f.publishAll(0), "node-a: updated configmap default/cluster-gateway-config\nnode-a: created configmap default/vipsmith-vrid-plan\n")
}

// deployed returns the arguments and the environment of the shipped publisher.
func (f *fixture) deployed() (args, environment []string) {
	read := func(into any, kind, path string) {
		text := f.server.Kubectl(f, "get", kind, "--namespace=vipsmith-publisher", "-o=jsonpath={.items[0]."+path+"}")
		if err := json.Unmarshal([]byte(text), into); err != nil {
			f.Fatal(err)
		}
	}
	var variables map[string]string
	read(&args, "deployments", "spec.template.spec.containers[0].args")
	read(&variables, "configmaps", "data")
	for name, value := range variables {
		// The example's source is no place to fetch from.
		if name != "VIPSMITH_SOURCE" {
			environment = append(environment, name+"="+value)
		}
	}
	return args, environment
}

func shippedRBACIsEnough(f *fixture) {
	// A warning would say that the pods break their namespace's security standard.
	f.server.Kubectl(f, "apply", "--warnings-as-errors", "-k", kubetest.Path("packaging/kubernetes/publisher"))
	f.reach(map[string]kubetest.Access{"node-a": f.server.Account(f, "vipsmith-publisher", "publisher")})
	data := func(name string) func() string {
		return func() string { return dataText(f.get(kube.ConfigMaps, "default", name)) }
	}
	ingress := func() string {
		return fieldsOf(f.get(kube.PoolServices, f.name, "web-east"))[field{statusSection, "ingress"}]
	}
	const nodeA = `clusters: "node-a": {}
gateways: a: {cluster: "node-a", address: "1.0.0.2"}
`
	f.push(nodeA + `pools: east: {cluster: "node-a", addresses: "192.0.2.0/24"}` + "\n" + tied("web", "192.0.2.9", "51"))
	args, environment := f.deployed()
	r := f.start(environment, append(args, f.stateDirFlag())...)
	f.await(data(neighborsName), aloneData)
	f.await(data(vridPlanName), "192.0.2.9")
	f.await(r.log, "poolservices.network.openyurt.io \\\"web-east\\\" is forbidden")

	f.server.Kubectl(f, "apply", "-k", kubetest.Path("packaging/kubernetes/openyurt"))
	f.await(ingress, "192.0.2.9")
	f.server.Kubectl(f, "patch", "configmap", neighborsName, "-p", `{"data":{"gateway_host_ip":"6.6.6.6","gateway_neighbors":"6.6.6.7"}}`)
	f.await(data(neighborsName), aloneData)

	f.push(nodeA)
	f.await(data(vridPlanName), absent)
	f.await(r.log, `object="poolservice HERE/web-east" change=deleted`)
	r.awaitMetric(`publish_failing{cluster="node-a"} 0`)
	r.stop()
	f.equal(f.server.Kubectl(f, "get", "lease", "vipsmith.node-a", "-o=jsonpath={.spec.holderIdentity}"), "")
}

func watchFollowsClustersAndPools(f *fixture) {
	f.push(`clusters: other: {}`)
	r := f.watch("--cluster", f.name)
	f.await(func() string { return r.page("/readyz") }, `no cluster "HERE"`)
	f.contains(r.page("/healthz"), "200 OK")

	f.push(alone + pool("east", "192.0.2.0/24") + tied("web", "192.0.2.9", "51"))
	f.await(r.log, "converged")
	f.contains(r.page("/readyz"), "200 OK")
	f.kubectl("patch", "poolservice", "web-east", "--subresource=status", "--type=merge", "-p", `{"status":{"loadBalancer":{"ingress":[{"ip":"6.6.6.6"}]}}}`)
	f.await(func() string {
		return fieldsOf(f.get(kube.PoolServices, f.name, "web-east"))[field{statusSection, "ingress"}]
	}, `[{"ip":"192.0.2.9"}]`)
	f.kubectl("label", "configmap", neighborsName, clusterLabel+"-")
	f.await(func() string { return f.neighbors().GetLabels()[clusterLabel] }, "HERE")

	f.push(ownCluster)
	f.awaitNeighbors(absent)
}

func (f *fixture) serveGit() *gittest.Server {
	git := f.repository.StartHTTP(gittest.ServerOptions{})
	f.source = git.URL
	return git
}

func lastGoodStateOutlastsBadSources(f *fixture) {
	git, flags := f.serveGit(), []string{"--cluster", f.name, f.stateDirFlag()}
	repairs := func() {
		f.Helper()
		f.kubectl("delete", "configmap", neighborsName, "--wait=false")
		f.awaitNeighbors(withNeighbor("1.0.0.1"))
	}
	f.push(alone + child("1.0.0.1"))
	r := f.watch(flags...)
	f.awaitNeighbors(withNeighbor("1.0.0.1"))

	f.push(`clusters: {`)
	r.awaitMetric("commit_rejected 1")
	repairs()
	r.stop()

	git.SetFault(gittest.Down)
	r = f.watch(flags...)
	r.awaitMetric("source_unreachable 1")
	repairs()

	f.push(alone)
	git.SetFault(gittest.Healthy)
	f.awaitNeighbors(aloneData)
}

func replicasElectOneLeader(f *fixture) {
	const leads, standsBy = `publish_leader{cluster="HERE"} 1`, `publish_leader{cluster="HERE"} 0`
	flags := []string{"--cluster", f.name, "--lease-duration=6s"}
	f.push(alone)
	link := kubetest.NewLink(f, f.server.Admin)
	f.reach(map[string]kubetest.Access{f.name: link.Access})
	first := f.watch(flags...)
	first.awaitMetric(leads)
	f.reach(map[string]kubetest.Access{f.name: f.server.Admin})
	second := f.watch(flags...)
	f.await(second.log, "standing by")
	f.push(alone + child("1.0.0.1"))
	f.awaitNeighbors(withNeighbor("1.0.0.1"))
	f.contains(second.metrics(), standsBy, `publish_writes_total{cluster="HERE"} 0`)

	link.SetCut(true)
	second.awaitMetric(leads)
	f.contains(first.metrics(), standsBy)
	f.push(alone)
	f.awaitNeighbors(aloneData)

	link.SetCut(false)
	f.await(first.log, "standing by")
	second.stop()
	first.awaitMetric(leads)
}

func staleReplicaUndoesNothing(f *fixture) {
	git := f.serveGit()
	f.push(alone + child("1.0.0.1"))
	r := f.watch("--cluster", f.name)
	f.awaitNeighbors(withNeighbor("1.0.0.1"))
	git.SetFault(gittest.Down)
	r.awaitMetric("source_unreachable 1")

	f.source = f.repository.URL()
	f.push(alone + child("1.0.0.3"))
	f.publish(0)
	f.await(r.log, "another publisher read commit")
	f.equal(dataText(f.neighbors()), withNeighbor("1.0.0.3"))

	git.SetFault(gittest.Healthy)
	r.awaitMetric("source_unreachable 0")
	r.awaitMetric(`publish_failing{cluster="HERE"} 0`)
	f.equal(dataText(f.neighbors()), withNeighbor("1.0.0.3"))
}
