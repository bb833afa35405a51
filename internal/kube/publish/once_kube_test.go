//go:build kube && linux

package publish

import (
	"net"
	"strings"

	"github.com/vipsmith/vipsmith/internal/kube"
	"github.com/vipsmith/vipsmith/internal/testkit/kubetest"
)

func onlyOwnKeysChange(f *fixture) {
	f.kubectl("create", "configmap", neighborsName, "--from-literal=vpc_gateways=theirs", "--from-literal=gateway_neighbors=9.9.9.9")
	f.push(alone)
	f.publish(0)
	f.equal(dataText(f.neighbors()), `{"gateway_host_ip":"1.0.0.2","vpc_gateways":"theirs"}`)

	fornax := `clusters: "HERE": configMap: format: "fornax"` + "\n"
	commit := f.push(alone + child("1.0.0.1") + fornax)
	f.equal(f.publish(0), "HERE: updated configmap HERE/cluster-gateway-config\n")
	written := f.neighbors()
	f.equal(dataText(written), `{"gateway_host_ip":"1.0.0.2","gateway_name":"HERE","gateway_neighbors":"child=1.0.0.1","vpc_gateways":"theirs"}`)
	f.equal(written.GetAnnotations()["vipsmith/commit"], commit)

	f.repository.Commit("change nothing")
	f.equal(f.publish(0), "HERE: 1 unchanged\n")
	f.equal(f.neighbors().GetResourceVersion(), written.GetResourceVersion())

	f.editByHand(`{"gateway_host_ip":"6.6.6.6"}`)
	f.publish(0)
	f.equal(dataText(f.neighbors()), dataText(written))
	f.equal(f.neighbors().GetAnnotations()["vipsmith/commit"], commit)

	f.editByHand(`{"gateway_neighbors":"6.6.6.6","gateway_name":"other"}`)
	f.push(alone)
	f.publish(0)
	f.equal(dataText(f.neighbors()), `{"gateway_host_ip":"1.0.0.2","vpc_gateways":"theirs"}`)

	f.push(ownCluster)
	f.equal(f.publish(0), "HERE: released configmap HERE/cluster-gateway-config\n")
	left := f.neighbors()
	if f.equal(dataText(left), `{"vpc_gateways":"theirs"}`); len(left.GetLabels())+len(left.GetAnnotations()) > 0 {
		f.Errorf("a released ConfigMap keeps %v and %v", left.GetLabels(), left.GetAnnotations())
	}
}

func dryRunWritesNothing(f *fixture) {
	f.push(alone + child("1.0.0.1") + pool("east", "192.0.2.0/24"))
	f.contains(f.publish(0, "--dry-run"), "HERE: would create configmap HERE/vipsmith-vrid-plan\n")
	f.equal(dataText(f.neighbors()), absent)

	f.publish(0)
	versions := func() string {
		return f.kubectl("get", "configmaps,leases", "-o=jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()
	f.push(alone + child("1.0.0.3"))
	f.contains(f.publish(0, "--dry-run"), `HERE: would update configmap HERE/cluster-gateway-config
  - data.gateway_neighbors: 1.0.0.1
  + data.gateway_neighbors: 1.0.0.3
HERE: would delete configmap HERE/vipsmith-vrid-plan
`)
	f.equal(versions(), before)
	f.contains(f.publish(2, "--dry-run", "--watch"), "either --watch or --dry-run")
}

func objectsFollowMoves(f *fixture) {
	planKeys := func() string { return strings.Join(keysOf(f.get(kube.ConfigMaps, f.name, vridPlanName)), " ") }
	east, west := pool("east", "192.0.2.0/24"), pool("west", "198.51.100.0/24")
	f.push(alone + east + west + `services: web: {pools: ["east"], vip: "192.0.2.9", vrid: 51}`)
	f.publish(0)
	f.equal(planKeys(), "east west")
	f.contains(dataOf(f.get(kube.ConfigMaps, f.name, vridPlanName))["east"], `"vrid": 51`, `"192.0.2.9"`)

	f.kubectl("patch", "configmap", vridPlanName, "-p", `{"data":{"west":"edited","note":"theirs"}}`)
	backup := configMap(f.name, "backup", dataOf(f.neighbors()))
	backup.SetLabels(f.neighbors().GetLabels())
	backup.SetAnnotations(f.neighbors().GetAnnotations())
	manifest, _ := backup.MarshalJSON()
	f.server.Apply(f, string(manifest))
	f.push(alone + east + `clusters: "HERE": configMap: name: "renamed"`)
	f.contains(f.publish(0), "created configmap HERE/renamed", "deleted configmap HERE/cluster-gateway-config")
	f.equal(planKeys(), "east note")
	f.equal(dataText(f.get(kube.ConfigMaps, f.name, "backup")), aloneData)

	f.push(ownGateway + `clusters: "HERE": configMap: namespace: "HERE-next"`)
	f.contains(f.publish(1), "create the namespace")
	f.equal(dataText(f.get(kube.ConfigMaps, f.name, "renamed")), aloneData)
	f.server.Namespaces(f, f.name+"-next")
	f.publish(0)
	f.equal(dataText(f.get(kube.ConfigMaps, f.name, "renamed")), aloneData)
	f.equal(planKeys(), "east note")

	f.push(`clusters: other: {}`)
	f.contains(f.publish(1), `no cluster "HERE"`)
	f.publishAll(0)
	f.equal(dataText(f.get(kube.ConfigMaps, f.name+"-next", neighborsName)), aloneData)
}

func clustersDoNotTakeEachOthersObjects(f *fixture) {
	twin := `clusters: Twin_: {context: "HERE", configMap: namespace: "HERE"}
gateways: twin: {cluster: "Twin_", address: "1.0.0.7"}
`
	f.push(alone + twin)
	f.contains(f.publishAll(1), "it belongs to cluster", "1 of 2 clusters failed")
	first := f.neighbors().GetResourceVersion()
	f.publishAll(1)
	f.equal(f.neighbors().GetResourceVersion(), first)

	f.push(alone + twin + `clusters: Twin_: configMap: name: "twin"`)
	f.publishAll(0)
	f.equal(dataText(f.neighbors()), aloneData)
	f.equal(dataText(f.get(kube.ConfigMaps, f.name, "twin")), `{"gateway_host_ip":"1.0.0.7"}`)

	// With the owner gone, this is a renamed cluster.
	f.push(twin)
	f.publishAll(0)
	f.equal(dataText(f.neighbors()), `{"gateway_host_ip":"1.0.0.7"}`)
}

// Publishing keeps no state, so two topologies in turn stand for two repositories.
func repositoriesMayShareAClusterName(f *fixture) {
	f.server.Namespaces(f, f.name+"-other")
	east, web := pool("east", "192.0.2.0/24"), tied("web", "192.0.2.9", "51")
	other := ownGateway + east + `clusters: "HERE": configMap: namespace: "HERE-other"` + "\n"
	versions := func() string {
		return f.kubectl("get", "configmap/"+neighborsName, "configmap/"+vridPlanName, "poolservice/web-east", "-o=jsonpath={.items[*].metadata.resourceVersion}")
	}
	f.push(alone + east + web)
	f.publish(0)
	before := versions()

	f.push(other + web)
	f.contains(f.publish(1), `poolservice HERE/web-east: it belongs to the publisher whose configMap.namespace is "HERE"`)
	f.push(other + tied("api", "192.0.2.10", "52"))
	f.contains(f.publish(0), "created poolservice HERE/api-east")
	f.push(other)
	f.contains(f.publish(0), "deleted poolservice HERE/api-east")
	f.equal(versions(), before)

	f.kubectl("annotate", "poolservices", "--selector", selectorOf(f.name), namespaceAnnotation+"-")
	f.push(other + web)
	f.contains(f.publish(0), "updated poolservice HERE/web-east")
	f.push(other)
	f.contains(f.publish(0), "deleted poolservice HERE/web-east")
}

func clustersFailAlone(f *fixture) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	defer silent.Close()
	f.kubectl("create", "serviceaccount", "nobody")
	hanging, expired := f.server.Admin, f.server.Admin
	hanging.Address, expired.Token = silent.Addr().String(), "wrong"
	f.reach(map[string]kubetest.Access{f.name: f.server.Admin, "hanging": hanging, "expired": expired, "forbidden": f.server.Account(f, f.name, "nobody")})
	f.push(alone + `clusters: region: {}
for i, name in ["hanging", "expired", "forbidden", "unlisted"] {
	clusters: (name): {}
	gateways: (name): {cluster: name, address: "1.0.1.\(i+1)"}
}`)
	f.contains(f.publishAll(1, "--request-timeout=5s"),
		"HERE: created", "hanging: cannot reach the API server", "refuses the credentials", "forbidden: configmaps is forbidden",
		`unlisted: the kubeconfig has no context "unlisted"`, "4 of 6 clusters failed: expired, forbidden, hanging, unlisted\n")

	f.push(`clusters: "HERE": parent: "nowhere"`)
	f.contains(f.publish(1), "fleet.cue:2:")
	f.equal(dataText(f.neighbors()), aloneData)
}

func tied(name, vip, vrid string) string {
	return `services: ` + name + `: {pools: ["east"], vip: "` + vip + `", vrid: ` + vrid + `, kubernetes: namespace: "HERE"}` + "\n"
}

func poolServicesFollowTheTopology(f *fixture) {
	summary := func(name string) string {
		return f.kubectl("get", "poolservice", name, `-o=jsonpath={.metadata.labels.service\.openyurt\.io/vrid}|{.metadata.annotations.service\.openyurt\.io/vrid}|`+
			`{.metadata.annotations.service\.openyurt\.io/desired-vips}|{.status.loadBalancer.ingress[*].ip}|{.spec.loadBalancerClass}|{.metadata.labels.openyurt\.io/pool-name}`)
	}
	for name, class := range map[string]string{"theirs": "service.openyurt.io/viplb", "cloud": "example.com/elb"} {
		f.server.Apply(f, f.here(`{apiVersion: network.openyurt.io/v1alpha1, kind: PoolService, spec: {loadBalancerClass: `+class+`},
metadata: {name: `+name+`-east, namespace: HERE, labels: {openyurt.io/pool-name: east}}}`))
	}
	base := alone + pool("east", "192.0.2.0/24")
	f.push(base + tied("web", "192.0.2.9", "51") + tied("theirs", "192.0.2.10", "52") + tied("cloud", "192.0.2.11", "53"))
	f.contains(f.publish(1), `poolservice HERE/cloud-east: it belongs to the load balancer class "example.com/elb"`)
	f.equal(summary("web-east"), "51|51|192.0.2.9|192.0.2.9|service.openyurt.io/viplb|east")
	f.equal(summary("theirs-east"), "52|52|192.0.2.10|192.0.2.10|service.openyurt.io/viplb|east")
	f.contains(f.publish(1), "HERE: 4 unchanged")

	f.push(base)
	f.contains(f.publish(0), "deleted poolservice HERE/web-east", "released poolservice HERE/theirs-east")
	f.equal(summary("theirs-east"), "||||service.openyurt.io/viplb|east")
	f.equal(f.kubectl("get", "poolservices", "-o=jsonpath={.items[*].metadata.name}"), "cloud-east theirs-east")
}
